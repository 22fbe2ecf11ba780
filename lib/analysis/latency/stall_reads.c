#include "analysis/latency/stall_reads.h"

#include "syscall/table.h"
#include "text/safe.h"

#define ROLE_BITS 2

/* What a descriptor has been to the thread in this stretch. */
enum role {
	ROLE_NONE,
	ROLE_WAITING,  /* It was read first, so a client, and has had no answer since. */
	ROLE_ANSWERED, /* A client that has. */
	ROLE_ASKED,    /* It was written first, or waited for: what comes from it is a reply. */
};

void stall_reads_restart(struct stall_reads *reads)
{
	reads->best.syscall = reads->last.syscall = 0;
	reads->best_span = reads->unanswered = 0;
	reads->serial++;
}

void stall_reads_deinit(struct stall_reads *reads)
{
	map_deinit(&reads->descriptors);
}

bool call_is_on_channel(const struct tracer_reader *reader, const struct event_syscall *call)
{
	const char *file = reader_string(reader, (uint32_t)call->file);
	return file[0] != '/' || !strncmp(file, "/dev/", strlen("/dev/"));
}

static bool last_is_best(const struct stall_reads *reads, uint64_t until)
{
	return reads->last.syscall && until >= reads->last.time + reads->best_span;
}

struct stall_read stall_reads_choose(const struct stall_reads *reads, uint64_t end)
{
	return last_is_best(reads, end) ? reads->last : reads->best;
}

/* Both TCP sockets, say, rather than a socket and an eventfd. */
static bool files_are_alike(const struct tracer_reader *reader, uint32_t a, uint32_t b)
{
	const char *name = reader_string(reader, a);
	return !strncmp(name, reader_string(reader, b), strcspn(name, ":"));
}

static void request_add(struct stall_reads *reads, const struct tracer_reader *reader,
			const struct tracer_event *event)
{
	const struct event_syscall *call = &event->syscall;
	if (last_is_best(reads, event->time)) {
		reads->best = reads->last;
		reads->best_span = event->time - reads->last.time;
		/* A thread that works between two clients' reads serves each as it reads it. */
		if (reads->last.fd != (int)call->arg0 &&
		    files_are_alike(reader, reads->last.file, (uint32_t)call->file))
			reads->best.rivals = 0;
	}
	struct bytes data = event_bytes(event, call->data);
	struct stall_read *read = &reads->last;
	read->time = event->time;
	read->bytes = call->ret;
	read->syscall = (uint32_t)call->nr + 1;
	read->file = (uint32_t)call->file;
	read->fd = (int)call->arg0;
	read->rivals = reads->unanswered - 1;
	read->data_size = (uint32_t)MIN(data.size, sizeof(read->data));
	if (read->data_size)
		memcpy(read->data, data.data, read->data_size);
}

static enum role role_after(enum role role, bool is_read, bool is_wait)
{
	if (role == ROLE_ASKED || (role == ROLE_NONE && (!is_read || is_wait)))
		return ROLE_ASKED;
	return is_read ? ROLE_WAITING : ROLE_ANSWERED;
}

struct tracer_error *stall_reads_add(struct stall_reads *reads, const struct tracer_reader *reader,
				     const struct tracer_event *event, bool slept)
{
	const struct event_syscall *call = &event->syscall;
	unsigned traits = syscall_info_or_opaque((uint32_t)call->nr)->traits;
	if (!(traits & (TRAIT_READS | TRAIT_WRITES)) || (int64_t)call->ret <= 0 ||
	    !call_is_on_channel(reader, call))
		return NULL;
	struct map_entry *entry = map_insert(&reads->descriptors, (uint32_t)call->arg0);
	if (!entry)
		return tracer_error_nomem();
	enum role before = entry->value >> ROLE_BITS == reads->serial
				   ? entry->value % (1 << ROLE_BITS)
				   : ROLE_NONE;
	enum role role = role_after(before, traits & TRAIT_READS, slept && reads->last.syscall);
	entry->value = reads->serial << ROLE_BITS | role;
	reads->unanswered += (role == ROLE_WAITING) - (before == ROLE_WAITING);
	if (role == ROLE_WAITING)
		request_add(reads, reader, event);
	return NULL;
}

void stall_read_put(struct buf *out, const struct tracer_reader *reader,
		    const struct stall_read *read)
{
	char buffer[SYSCALL_NAME_SIZE];
	buf_printf(out, "%s(%d", syscall_name(read->syscall - 1, buffer), read->fd);
	if (read->file)
		buf_printf(out, "<%s>", reader_string(reader, read->file));
	if (read->data_size) {
		text_put(out, ", \"");
		text_put_escaping(out, (struct bytes){ read->data, read->data_size }, "\"\\");
		text_put(out, read->data_size < read->bytes ? "\"..." : "\"");
	}
	buf_printf(out, ") = %llu", (unsigned long long)read->bytes);
}
