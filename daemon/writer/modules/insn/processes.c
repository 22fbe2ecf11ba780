/* What is kept of each traced process, and which one wrote a record. */
#include "shared/record.h"
#include "writer/modules/insn/insn.h"

struct insn_process *insn_process(struct insn_state *state, uint32_t pid)
{
	struct map_entry *entry = map_insert(&state->processes, pid);
	if (entry && !entry->pointer)
		entry->pointer = calloc(1, sizeof(struct insn_process));
	if (entry && entry->pointer)
		return entry->pointer;
	writer_fail(state->writer, tracer_error_nomem());
	return NULL;
}

void insn_process_destroy(struct insn_process *process)
{
	if (!process)
		return;
	map_for_each(&process->blocks, entry)
		free(entry->pointer);
	map_deinit(&process->blocks);
	map_deinit(&process->globals);
	free(process);
}

void insn_process_forget(struct insn_state *state, uint32_t pid)
{
	insn_process_destroy(map_get(&state->processes, pid));
	map_remove(&state->processes, pid);
}

uint64_t insn_writer_ids(const struct insn_state *state, const struct record *record)
{
	uint64_t claimed = (uint64_t)record->pid << 32 | record->tid;
	const struct map_entry *known = map_find(&state->ids, claimed);
	uint64_t unmarked = (1ULL << INSN_PID_BITS) - 1;
	return known ? known->value : claimed & (unmarked << 32 | unmarked);
}

bool insn_unwrap(const struct insn_state *state, const struct record *record, kind_set kinds,
		 struct tracer_event *ret)
{
	const struct record *inner = record + 1;
	size_t room = record->size - sizeof(*record);
	if (room < sizeof(*inner) || room < inner->size || !record_to_event(inner, ret))
		return false;
	ret->time = record->time;
	ret->cpu = record->cpu == RECORD_NO_CPU ? TRACER_NO_CPU : record->cpu;
	uint64_t ids = insn_writer_ids(state, record);
	ret->pid = (uint32_t)(ids >> 32);
	ret->tid = (uint32_t)ids;
	return kinds & KIND_BIT(ret->kind);
}

void insn_count_malformed(struct insn_state *state)
{
	writer_lost(state->writer, "insn_run",
		    "they are of a process that is not followed, or in another pid namespace", 1);
}
