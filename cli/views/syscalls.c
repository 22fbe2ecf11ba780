#include "analysis/latency/syscall_totals.h"
#include "views/view.h"

static struct tracer_error *syscalls_run(struct tracer_reader *reader, const json_t *options,
					 struct rows *rows)
{
	return syscall_totals(reader, SYSCALLS_ALL, rows);
}

static struct tracer_error *syscalls_summarise(struct tracer_reader *reader, const json_t *options,
					       struct rows *rows)
{
	return syscall_totals(reader, SYSCALLS_BUT_SLEEPERS, rows);
}

static const struct view syscalls_view = {
	.name = "syscalls",
	.summary = "system calls by name: counts, errors and times",
	.examples = "  tracectl report syscalls --tid 1234\n",
	.kinds = KIND_BIT(EVENT_syscall),
	.source = "-e syscalls",
	.one_pass = true,
	.run = syscalls_run,
};
REGISTER(views, syscalls_view);

static const struct summary_section syscalls_section = {
	.name = "syscalls",
	.title = "In system calls",
	.order = 50,
	.kinds = KIND_BIT(EVENT_syscall),
	.limit = 3,
	.view = "syscalls",
	.run = syscalls_summarise,
};
REGISTER(summary_sections, syscalls_section);
