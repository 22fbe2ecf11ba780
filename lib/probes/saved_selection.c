#include "probes/saved_selection.h"

#include "symbols/inspection.h"

void call_brief_put(struct buf *out, const struct call_selector *selector)
{
	buf_put_varint(out, selector->functions.count);
	buf_put_varint(out, selector->checked);
	buf_put_varint(out, selector->choices.count);
	vec_for_each(&selector->choices, choice) {
		buf_put(out, &choice->pattern, sizeof(choice->pattern));
		buf_put_varint(out, choice->matched);
	}
}

struct tracer_error *call_brief_read(struct cursor *cur, struct call_selector *selector)
{
	selector->earlier_functions = (uint32_t)cursor_varint(cur);
	selector->checked = cursor_varint(cur);
	size_t count = cursor_varint(cur);
	if (!vec_ensure(&selector->choices, count))
		return tracer_error_nomem();
	vec_for_each(&selector->choices, choice) {
		cursor_read(cur, sizeof(choice->pattern), &choice->pattern);
		choice->matched = cursor_varint(cur);
	}
	return NULL;
}

void saved_selection_put(struct buf *out, const struct call_selector *selector)
{
	buf_put_varint(out, selector->may_load_more);
	vec_for_each(&selector->choices, choice) {
		buf_put_varint(out, choice->object_seen);
		buf_put_varint(out, choice->matched);
		buf_put_varint(out, choice->is_ifunc);
		for (size_t i = 0; i < NEAR_NAME_LIMIT; i++) {
			sized_text_put(out, choice->near[i].name);
			buf_put_varint(out, choice->near[i].distance);
		}
	}
	buf_put_varint(out, selector->functions.count);
	vec_for_each(&selector->functions, function) {
		sized_text_put(out, function->name);
		sized_text_put(out, function->symbol);
	}
}

static void choice_read(struct cursor *cur, struct call_selector *selector,
			struct call_choice *choice)
{
	choice->object_seen |= cursor_varint(cur) != 0;
	choice->matched |= cursor_varint(cur) != 0;
	choice->is_ifunc |= cursor_varint(cur) != 0;
	for (size_t i = 0; i < NEAR_NAME_LIMIT; i++) {
		struct near_name near = { .name = sized_text_read(cur) };
		near.distance = cursor_varint(cur);
		if (near.name)
			call_selector_suggest(selector, choice, near);
	}
}

struct tracer_error *saved_selection_read(struct cursor *cur, const char *path,
					  struct call_selector *selector)
{
	selector->may_load_more |= cursor_varint(cur) != 0;
	vec_for_each(&selector->choices, choice)
		choice_read(cur, selector, choice);
	for (uint64_t left = cursor_varint(cur); left && !cur->failed; left--) {
		struct chosen_function function = { .object = path };
		function.name = sized_text_read(cur) ?: "";
		function.symbol = sized_text_read(cur) ?: "";
		if (!call_selector_keep(selector, function))
			return tracer_error_nomem();
	}
	return NULL;
}
