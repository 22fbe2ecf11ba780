#include "analysis/latency/files.h"

#include "query/walk.h"
#include "syscall/table.h"

struct file_use {
	uint64_t calls, errors, total_ns, max_ns, read_bytes, written_bytes;
};

struct files {
	const struct tracer_reader *reader;
	struct intern names;
	VEC(struct file_use) uses; /* By the name's id. */
};

static const struct column columns[] = {
	{ "total_ns", "Total", CELL_DURATION }, { "calls", "Calls", CELL_COUNT },
	{ "errors", "Errors", CELL_COUNT },	{ "max_ns", "Max", CELL_DURATION },
	{ "read_bytes", "Read", CELL_BYTES },	{ "written_bytes", "Written", CELL_BYTES },
	{ "file", "File", CELL_TEXT },		{ 0 },
};

static void files_deinit(struct files *files)
{
	intern_deinit(&files->names);
	vec_deinit(&files->uses);
}

/* Opening belongs to the file that it gives, but accepting to the socket that listens. */
static struct bytes call_subject(const struct tracer_reader *reader,
				 const struct tracer_event *event)
{
	const struct event_syscall *call = &event->syscall;
	struct bytes path = event_bytes(event, call->path);
	if (call->new_file && (path.size || !call->file))
		return bytes_of_string(reader_string(reader, (uint32_t)call->new_file));
	return path.size ? path : bytes_of_string(reader_string(reader, (uint32_t)call->file));
}

static void use_add(struct file_use *use, const struct event_syscall *call)
{
	use->calls++;
	use->total_ns += call->duration_ns;
	use->max_ns = MAX(use->max_ns, call->duration_ns);
	if (call->flags & (SYSCALL_UNFINISHED | SYSCALL_NO_RETURN))
		return;
	if (syscall_failed(call->ret))
		use->errors++;
	else if (syscall_has((uint32_t)call->nr, TRAIT_READS))
		use->read_bytes += call->ret;
	else if (syscall_has((uint32_t)call->nr, TRAIT_WRITES))
		use->written_bytes += call->ret;
}

static void use_add_thinned(struct file_use *use, const struct event_thinned_syscalls *sums)
{
	use->calls += sums->calls;
	use->total_ns += sums->duration_ns;
	use->max_ns = MAX(use->max_ns, sums->max_ns);
	if (sums->error)
		use->errors += sums->calls;
	else if (syscall_has((uint32_t)sums->nr, TRAIT_READS))
		use->read_bytes += sums->result;
	else if (syscall_has((uint32_t)sums->nr, TRAIT_WRITES))
		use->written_bytes += sums->result;
}

/* Their files were not looked up. */
static struct bytes thinned_subject(const struct event_thinned_syscalls *sums)
{
	const struct syscall_info *info = syscall_info_or_opaque((uint32_t)sums->nr);
	bool has_file = info->fd_arg >= 0 || info->path_arg >= 0 || info->traits & TRAIT_NEW_FD;
	return bytes_of_string(has_file ? "[thinned]" : "");
}

static struct tracer_error *call_add(void *arg, const struct tracer_event *event)
{
	struct files *files = arg;
	bool thinned = event->kind == EVENT_thinned_syscalls;
	struct bytes name = thinned ? thinned_subject(&event->thinned_syscalls)
				    : call_subject(files->reader, event);
	if (!name.size)
		return NULL;
	uint32_t id = intern_add(&files->names, name.data, name.size);
	if (!id || !vec_ensure(&files->uses, (size_t)id + 1))
		return tracer_error_nomem();
	if (thinned)
		use_add_thinned(&files->uses.items[id], &event->thinned_syscalls);
	else
		use_add(&files->uses.items[id], &event->syscall);
	return NULL;
}

struct tracer_error *files_analyse(struct tracer_reader *reader, struct rows *rows)
{
	scoped(files_deinit) struct files files = { reader };
	reader_keep_only(reader, KEEP_IDS);
	TRY(events_for_each(reader, KIND_BIT(EVENT_syscall) | KIND_BIT(EVENT_thinned_syscalls),
			    call_add, &files));
	rows_init(rows, columns);
	for (uint32_t id = 1; id < files.uses.count; id++) {
		const struct file_use *use = &files.uses.items[id];
		rows_add(rows, cell_number(use->total_ns), cell_number(use->calls),
			 cell_number(use->errors), cell_number(use->max_ns),
			 cell_number(use->read_bytes), cell_number(use->written_bytes),
			 cell_text((const char *)intern_get(&files.names, id).data));
	}
	rows_sort(rows, "total_ns");
	return rows_error(rows);
}
