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

static void copy(struct runtime_process *process, struct chain_codes *codes, struct chain_copy header)
{
	scoped(buf_deinit) struct buf payload = { 0 };
	buf_put(&payload, &header, sizeof(header));
	if (chain_read_into(&(struct chain_memory){ process }, header.address, header.size, &payload))
		chain_codes_note(codes, buf_bytes(&payload));
}

static bool step(struct chain_machine *machine, struct chain_instruction now,
		 struct runtime_process *process, struct map *memo, struct chain_codes *codes, chain_rows *rows)
{
	__u64 *words = machine->words;
	switch (now.op) {
	case CHAIN_LOAD: {
		size_t size = now.y * sizeof(*words);
		if (!runtime_read(process, words[now.x] + now.value, &words[now.to], size))
			memset(&words[now.to], 0, size);
		return true;
	}
	case CHAIN_RECALL: {
		const struct map_entry *entry = map_find(memo, words[now.x]);
		words[now.to] = entry ? entry->value : 0;
		return true;
	}
	case CHAIN_REMEMBER:
		remember(memo, words[now.x], words[now.y]);
		return true;
	case CHAIN_COPY:
		copy(process, codes, (struct chain_copy){ words[now.to], words[now.x], words[now.y] + now.value });
		return true;
	case CHAIN_EMIT: {
		struct chain_row row = { now.value,
					 { { words[now.to], words[now.x], words[now.y] } } };
		return vec_push(rows, row) && rows->count < CHAIN_ROW_LIMIT;
	}
	default:
		return chain_compute(machine, now);
	}
}

void chain_run(const struct chain_program *program, struct runtime_process *process,
	       const struct runtime_capture *capture, struct map *memo, struct chain_codes *codes, chain_rows *rows)
{
	struct chain_machine machine = { 0 };
	machine.words[CHAIN_THREAD_POINTER] = capture->thread_pointer;
	machine.words[CHAIN_STACK_POINTER] =
		capture->snapshot->registers[capture->snapshot->abi->sp];
	machine.words[CHAIN_FRAME_POINTER] =
		capture->snapshot->registers[capture->snapshot->abi->fp];
	machine.words[CHAIN_PID] = runtime_pid(process);
	for (unsigned steps = 0; steps < CHAIN_STEP_LIMIT && machine.next < program->count; steps++)
		if (!step(&machine, program->instructions[machine.next++], process, memo, codes, rows))
			return;
}
