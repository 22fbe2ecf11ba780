#include "runtimes/chain/machine.h"

#define MEMO_LIMIT 65536

static void remember(struct map *memo, uint64_t key, uint64_t value)
{
	if (memo->count >= MEMO_LIMIT)
		map_deinit(memo);
	struct map_entry *entry = map_insert(memo, key);
	if (entry)
		entry->value = value;
}

struct run {
	struct chain_machine machine;
	struct runtime_process *process;
	struct map *memo;
	chain_note_fn *note;
	void *state;
	chain_rows *rows;
};

static void copy(const struct run *run, uint64_t key, uint64_t address, uint64_t size)
{
	scoped(buf_deinit) struct buf payload = { 0 };
	buf_put(&payload, &(struct chain_copy){ key, address, size }, sizeof(struct chain_copy));
	if (chain_read_into(&(struct chain_memory){ run->process }, address, size, &payload))
		run->note(run->process, run->state, buf_bytes(&payload));
}

static bool step(struct run *run, struct chain_instruction now)
{
	__u64 *words = run->machine.words;
	switch (now.op) {
	case CHAIN_LOAD: {
		size_t size = now.y * sizeof(*words);
		if (!runtime_read(run->process, words[now.x] + now.value, &words[now.to], size))
			memset(&words[now.to], 0, size);
		return true;
	}
	case CHAIN_RECALL: {
		const struct map_entry *entry = map_find(run->memo, words[now.x]);
		words[now.to] = entry ? entry->value : 0;
		return true;
	}
	case CHAIN_REMEMBER:
		remember(run->memo, words[now.x], words[now.y]);
		return true;
	case CHAIN_COPY:
		copy(run, words[now.to], words[now.x], words[now.y] + now.value);
		return true;
	case CHAIN_EMIT: {
		struct chain_row row = { now.value,
					 { { words[now.to], words[now.x], words[now.y] } } };
		return vec_push(run->rows, row) && run->rows->count < CHAIN_ROW_LIMIT;
	}
	default:
		return chain_compute(&run->machine, now);
	}
}

void chain_run(const struct chain_program *program, struct runtime_process *process,
	       const struct runtime_capture *capture, struct map *memo, chain_note_fn *note,
	       void *state, chain_rows *rows)
{
	struct run run = { .process = process, memo, note, state, rows };
	struct chain_machine *machine = &run.machine;
	const struct stack_snapshot *snapshot = capture->snapshot;
	machine->words[CHAIN_THREAD_POINTER] = capture->thread_pointer;
	machine->words[CHAIN_STACK_POINTER] = snapshot->registers[snapshot->abi->sp];
	machine->words[CHAIN_FRAME_POINTER] = snapshot->registers[snapshot->abi->fp];
	machine->words[CHAIN_PID] = runtime_pid(process);
	for (unsigned steps = 0; steps < CHAIN_STEP_LIMIT && machine->next < program->count;
	     steps++)
		if (!step(&run, program->instructions[machine->next++]))
			return;
}
