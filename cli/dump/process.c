/* The events of a process's life that read better than their bare fields. */
#include <signal.h>
#include <sys/wait.h>

#include "dump/dump.h"

#define NAME_IN(names, index) ((index) < ARRAY_SIZE(names) ? (names)[index] : NULL)

static void dump_argv(struct dump *dump, struct bytes argv)
{
	dump_open(dump, "argv", '[');
	for (size_t start = 0; start < argv.size;) {
		size_t size = strnlen((const char *)argv.data + start, argv.size - start);
		dump_text(dump, NULL, (struct bytes){ argv.data + start, size });
		start += size + 1;
	}
	dump_close(dump, ']');
}

static void dump_protection(struct dump *dump, uint64_t prot)
{
	static const char *const names[] = {
		"---", "r--", "-w-", "rw-", "--x", "r-x", "-wx", "rwx"
	};
	dump_string(dump, "prot", names[prot % ARRAY_SIZE(names)]);
}

static void command_fields(struct dump *dump, const struct tracer_event *event)
{
	dump_argv(dump, event_bytes(event, event->command.argv));
}

static void exec_fields(struct dump *dump, const struct tracer_event *event)
{
	dump_text(dump, "path", event_bytes(event, event->exec.path));
	dump_argv(dump, event_bytes(event, event->exec.argv));
	dump_text(dump, "comm", event_bytes(event, event->exec.comm));
	dump_number(dump, "old_tid", event->exec.old_tid);
}

static void exit_fields(struct dump *dump, const struct tracer_event *event)
{
	int status = (int)event->exit.status;
	dump_number(dump, "status", event->exit.status);
	dump_cell(dump, "code", CELL_ID, cell_number_if(WIFEXITED(status), WEXITSTATUS(status)));
	dump_cell(dump, "signal", CELL_ID, cell_number_if(!WIFEXITED(status), WTERMSIG(status)));
}

static void signal_fields(struct dump *dump, const struct tracer_event *event)
{
	dump_string(dump, "name", sigabbrev_np((int)event->signal.signal));
	dump_fields(dump, event, 0);
}

static void mapping_fields(struct dump *dump, const struct tracer_event *event)
{
	const struct event_mapping *mapping = &event->mapping;
	dump_address(dump, "start", mapping->start);
	dump_address(dump, "end", mapping->start + mapping->size);
	dump_protection(dump, mapping->prot);
	dump_address(dump, "offset", mapping->offset);
	dump_text(dump, "path", event_bytes(event, mapping->path));
	if (dump->json) {
		dump_number(dump, "flags", mapping->flags);
		dump_number(dump, "device", mapping->device);
		dump_number(dump, "inode", mapping->inode);
		dump_data(dump, "build_id", event_bytes(event, mapping->build_id));
	}
}

static void mmap_fields(struct dump *dump, const struct tracer_event *event)
{
	static const char *const ops[] = {
		[MMAP_OP_MMAP] = "mmap",     [MMAP_OP_MUNMAP] = "munmap",
		[MMAP_OP_MREMAP] = "mremap", [MMAP_OP_MPROTECT] = "mprotect",
		[MMAP_OP_BRK] = "brk",
	};
	const struct event_mmap *call = &event->mmap;
	dump_string(dump, "op", NAME_IN(ops, call->op));
	dump_address(dump, "addr", call->addr);
	dump_number(dump, "size", call->size);
	if (call->op == MMAP_OP_MMAP || call->op == MMAP_OP_MPROTECT)
		dump_protection(dump, call->prot);
	if (call->op == MMAP_OP_MMAP || call->op == MMAP_OP_MREMAP)
		dump_number(dump, "flags", call->flags);
	if (call->op == MMAP_OP_MREMAP) {
		dump_address(dump, "old_addr", call->old_addr);
		dump_number(dump, "old_size", call->old_size);
	}
}

static void switch_out_fields(struct dump *dump, const struct tracer_event *event)
{
	dump_string(dump, "state",
		    event->switch_out.state == TASK_RUNNABLE ? "runnable" : "blocked");
	dump_fields(dump, event, 1);
}

DUMP_FIELDS_PRINTER(command, command_fields);
DUMP_FIELDS_PRINTER(exec, exec_fields);
DUMP_FIELDS_PRINTER(exit, exit_fields);
DUMP_FIELDS_PRINTER(signal, signal_fields);
DUMP_FIELDS_PRINTER(mapping, mapping_fields);
DUMP_FIELDS_PRINTER(mmap, mmap_fields);
DUMP_FIELDS_PRINTER(switch_out, switch_out_fields);
