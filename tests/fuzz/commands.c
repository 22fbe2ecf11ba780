/* The command lines that read a trace: each registered view and export, and those listed here. */
#include <fcntl.h>

#include "base/io.h"
#include "base/vec.h"
#include "exports/export.h"
#include "fuzz.h"
#include "views/view.h"

#define WORD_LIMIT 16
#define PIPE_ROOM (64 * KIB)

enum {
	VARIANT_FILTER = 7,
	VARIANT_JSON = 8,
	VARIANT_PIPE = 16,
};

static const char *const listed[] = {
	"dump",
	"dump --kind insn",
	"dump --branches",
	"dump --calls",
	"dump --kind syscall --stacks",
	"report",
	"report --html -",
	"report flat --by line --sort cumul",
	"report flat --by thread",
	"report tree --callers",
	"report calls --tree",
	"report heap --verbose",
	"report heap --oneline --sort live",
	"report maps --sort faults",
	"report waits --idle-last",
	"export --format pprof --measure waits",
	"export --format folded --measure heap",
	"export --format otlp --signal traces",
	"export --format speedscope --measure waits",
	"diff --flamegraph -",
	"diff --per second",
};

static const char *const filters[VARIANT_FILTER + 1] = {
	"", "", "", "--from 200us", "--to -200us", "--cpu 0", "--comm s*", "--pid 100",
};

static VEC(struct buf) lines;

static struct buf *line_add(void)
{
	fuzz_require(vec_push(&lines, (struct buf){ 0 }));
	return &lines.items[lines.count - 1];
}

static void lines_collect(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(listed); i++)
		buf_printf(line_add(), "%s", listed[i]);
	registry_for_each(views, view)
		buf_printf(line_add(), "report %s %s %s %s", view->name, view->argument ? "f1" : "",
			   view->by ? "--by" : "", view->by ?: "");
	registry_for_each(exporters, exporter)
		buf_printf(line_add(), "export --format %s", exporter->name);
	fuzz_require(lines.count <= FUZZ_COMMAND_LIMIT && freopen("/dev/null", "w", stdout));
}

struct fuzz_choice fuzz_choose(struct cursor *input)
{
	struct fuzz_choice choice;
	cursor_read(input, sizeof(choice), &choice);
	return choice;
}

static int pipe_of(int fd)
{
	char data[PIPE_ROOM];
	int ends[2];
	ssize_t size = pread(fd, data, sizeof(data), 0);
	fuzz_require(size >= 0 && !pipe2(ends, O_CLOEXEC | O_NONBLOCK));
	write_all(ends[1], data, (size_t)size);
	close(ends[1]);
	return ends[0];
}

static void line_run(char *line)
{
	char *words[WORD_LIMIT + 1] = { 0 };
	int count = 0;
	while (count < WORD_LIMIT && (words[count] = strtok_r(line, " ", &line)))
		count++;
	fuzz_require(count);
	/* The output of a debugging run says what was run. */
	for (int i = 0; i < count; i++)
		fprintf(stderr, "%s%c", words[i], i + 1 < count ? ' ' : '\n');
	registry_for_each(commands, command)
		if (!strcmp(command->name, words[0]))
			command->run(count, words);
}

void fuzz_command(struct fuzz_choice choice, int trace_fd)
{
	if (!lines.count)
		lines_collect();
	const char *command = (const char *)lines.items[choice.command % lines.count].data;
	bool compares = !strncmp(command, "diff", 4);
	bool json = choice.variant & VARIANT_JSON && strncmp(command, "export", 6) != 0;
	scoped_fd piped = choice.variant & VARIANT_PIPE ? pipe_of(trace_fd) : -1;
	scoped(buf_deinit) struct buf line = { 0 };
	buf_printf(&line, "%s %s %s %s %s", command, filters[choice.variant & VARIANT_FILTER],
		   json ? "--json" : "", compares ? fuzz_path(trace_fd).text : "-i",
		   fuzz_path(piped >= 0 ? piped : trace_fd).text);
	line_run((char *)line.data);
}
