#include "views/view.h"

const struct view *view_find(const char *name, const char *by)
{
	const struct view *plain = NULL;
	registry_for_each(views, view) {
		if (strcmp(view->name, name) != 0)
			continue;
		if (!view->by)
			plain = view;
		else if (by && !strcasecmp(view->by, by))
			return view;
	}
	return plain;
}

struct tracer_error *view_run(const struct view *view, struct input *input, struct rows *rows)
{
	TRY(input_restart(input));
	if (view->of_totals) {
		scoped_totals totals = { 0 };
		TRY(totals_read(input->reader, &totals));
		view->of_totals(input->reader, &totals, rows);
	} else {
		TRY(view->run(input->reader, input->options, rows));
	}
	return rows_error(rows);
}
