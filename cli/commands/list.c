/* tracectl list: the recordings that the caller may see. */
#include <pwd.h>

#include "common/command.h"
#include "common/terminal.h"
#include "control/periods.h"
#include "print/cell.h"
#include "print/table.h"
#include "record/query.h"
#include "text/safe.h"

static const struct column columns[] = {
	{ "name", "Name", CELL_TEXT },
	{ "user", "User", CELL_TEXT },
	{ "state", "State", CELL_TEXT },
	{ "elapsed_ns", "Time", CELL_DURATION },
	{ "events", "Events", CELL_COUNT },
	{ "bytes", "Written", CELL_BYTES },
	{ "lost", "Lost", CELL_COUNT },
	{ "ring", "Ring", CELL_BYTES },
	{ "target", "Target", CELL_TEXT },
	{ "output", "Output", CELL_TEXT },
	{ 0 },
};

static void add_row(struct rows *rows, const json_t *recording)
{
	uid_t uid = (uid_t)option_number(recording, "uid", 0);
	const struct passwd *user = getpwuid(uid);
	char number[16];
	snprintf(number, sizeof(number), "%u", uid);
	const char *name = option_string(recording, "name", "");
	uint64_t ring = option_number(recording, "ring", 0);
	rows_add(rows, cell_text(name), cell_text(user ? user->pw_name : number),
		 cell_text(option_string(recording, "state", NULL)),
		 cell_number(option_number(recording, "elapsed_ns", 0)),
		 cell_number(option_number(recording, "events", 0)),
		 cell_number(option_number(recording, "bytes", 0)),
		 cell_number(option_number(recording, "lost", 0)), cell_number_if(ring, ring),
		 cell_text(option_string(recording, "target", NULL)),
		 cell_text(option_string(recording, "output", NULL)));
	const char *reason = option_string(recording, "reason", NULL);
	if (reason)
		rows_note(rows, "%s: %s", name, reason);
	if (option_given(recording, "otlp")) {
		struct sending_totals sending =
			sending_totals_unpack(json_object_get(recording, "otlp"));
		scoped(buf_deinit) struct buf text = { 0 };
		sending_totals_put(&text, "Profiles", &sending);
		rows_note(rows, "%s: %s", name, text_string(&text));
	}
}

static struct tracer_error *list_print(const struct message *reply)
{
	const json_t *recordings = json_object_get(reply->body, "recordings");
	if (!json_array_size(recordings)) {
		puts("No recordings.");
		return NULL;
	}
	scoped_rows rows = { 0 };
	rows_init(&rows, columns);
	for (size_t i = 0; i < json_array_size(recordings); i++)
		add_row(&rows, json_array_get(recordings, i));
	TRY(rows_error(&rows));
	scoped(buf_deinit) struct buf text = { 0 };
	table_put_all(&text, NULL, &rows,
		      &(struct table_style){ .limit = SIZE_MAX, .width = terminal_width() });
	return print_flush(&text, stdout);
}

static int list_run(int argc, char **argv)
{
	return query_run("list", "Lists your recordings; root sees everyone's.", argc, argv,
			 list_print);
}

static const struct command list_command = {
	.name = "list",
	.summary = "list the daemon's recordings",
	.run = list_run,
};
REGISTER(commands, list_command);
