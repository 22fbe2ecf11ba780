// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Runs the program that walks an interpreter's frames: see wire/chain.h. */
#include "wire/chain.h"
#include "runtime.h"

#define STEP_LIMIT_IN_NMI 512
#define MEMO_SETS 4096
#define MEMO_WAYS 4
#define ROWS_IN_PART 32
#define COPY_PIECE PAGE_SIZE /* So a piece is readable whole or not at all. */

/*
 * Threads share these with no lock. What a torn entry gives is checked by the program, or is the
 * belief that the writer has some code's names, which it then reads from the process.
 */
struct memo {
	__u64 key, value, time;
};

struct memo_set {
	struct memo ways[MEMO_WAYS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MEMO_SETS);
	__type(key, __u32);
	__type(value, struct memo_set);
} chain_memos SEC(".maps");

/* Too large for the BPF stack. It lives in a slot of the ring, which is safe in any context. */
struct walk {
	struct record header;
	struct chain_machine machine;
	__u64 runtime;
	__u64 copied; /* By the CHAIN_COPY in progress. */
	__u64 copy_failed;
	__u64 row_count;
	struct chain_row rows[ROWS_IN_PART];
};

#define WORD(walk, index) ((walk)->machine.words[(index) % CHAIN_WORD_COUNT])

static __always_inline struct memo_set *memo_set_of(__u64 key)
{
	__u32 index = key % MEMO_SETS;
	return bpf_map_lookup_elem(&chain_memos, &index);
}

/* What a later capture remembered is not yet known to the writer, which goes by time. */
__noinline __u64 chain_recall(__u64 key, __u64 time)
{
	const struct memo_set *set = memo_set_of(key);
	for (int i = 0; set && i < MEMO_WAYS; i++)
		if (set->ways[i].key == key)
			return time - set->ways[i].time < CHAIN_MEMO_NS ? set->ways[i].value : 0;
	return 0;
}

__noinline int chain_remember(__u64 key, __u64 value, __u64 time)
{
	struct memo_set *set = memo_set_of(key);
	if (!set)
		return 0;
	struct memo *memo = set->ways;
	for (int i = 1; i < MEMO_WAYS && memo->key != key; i++)
		if (set->ways[i].key == key || set->ways[i].time < memo->time)
			memo = &set->ways[i];
	*memo = (struct memo){ key, value, time };
	return 0;
}

/* False if the ring has no room. */
__noinline int chain_send_rows(struct walk *walk, struct target *target)
{
	if (!walk || !target)
		return false;
	__u64 size = ((walk->row_count - 1) % ROWS_IN_PART + 1) * sizeof(struct chain_row);
	struct ticket ticket;
	struct raw_runtime *record = runtime_record_begin(&ticket, target, RAW_STACK_RUNTIME,
							  walk->header.time, walk->runtime, size);
	if (!record)
		return false;
	bpf_probe_read_kernel(record->payload, size, walk->rows);
	record_commit(&ticket, record);
	return true;
}

/* Sends the next piece. False if that fails. */
__noinline int chain_send_copy(struct walk *walk, struct target *target, __u64 key, __u64 address,
			       __u64 size)
{
	if (!walk || !target || size > COPY_PIECE)
		return false;
	struct ticket ticket;
	struct raw_runtime *record =
		runtime_record_begin(&ticket, target, RAW_RUNTIME_NOTE, walk->header.time,
				     walk->runtime, sizeof(struct chain_copy) + size);
	if (!record)
		return false;
	struct chain_copy *copy = (void *)record->payload;
	*copy = (struct chain_copy){ key, address, size };
	long failed = bpf_probe_read_user(copy->bytes, size, (void *)address);
	if (failed)
		record->header.size = 0;
	record_commit(&ticket, record);
	return !failed;
}

/* The instruction runs again until all of its pieces are sent. */
static __always_inline void walk_copy(struct walk *walk, struct target *target,
				      struct chain_instruction now)
{
	__u64 total = WORD(walk, now.y) + now.value, address = WORD(walk, now.x) + walk->copied;
	__u64 left = total - walk->copied, size = COPY_PIECE - address % COPY_PIECE;
	if (total - 1 >= CHAIN_COPY_LIMIT)
		return;
	if (!chain_send_copy(walk, target, WORD(walk, now.to), address,
			     size < left ? size : left)) {
		walk->copy_failed = true;
	} else if (size < left) {
		walk->copied += size;
		walk->machine.next--;
		return;
	}
	walk->copied = 0;
}

/* False at the end. */
__noinline int chain_step(struct walk *walk, struct target *target, struct runtime_plan *plan)
{
	if (!walk || !target || !plan)
		return false;
	__u64 next = walk->machine.next++;
	if (next >= CHAIN_PROGRAM_LIMIT)
		return false;
	struct chain_instruction now = ((struct chain_instruction *)plan->data)[next];
	switch (now.op) {
	case CHAIN_LOAD: {
		__u64 size = now.y * sizeof(__u64);
		barrier_var(size);
		/* The kernel refuses the last address without the fault that NULL would cost. */
		__u64 base = WORD(walk, now.x);
		if (size <= CHAIN_WINDOW_LIMIT * sizeof(__u64))
			bpf_probe_read_user(&WORD(walk, now.to), size,
					    (void *)(base ? base + now.value : ~0ULL));
		return true;
	}
	case CHAIN_RECALL:
		WORD(walk, now.to) = chain_recall(WORD(walk, now.x), walk->header.time);
		walk->copy_failed = false;
		return true;
	case CHAIN_REMEMBER:
		if (!walk->copy_failed)
			chain_remember(WORD(walk, now.x), WORD(walk, now.y), walk->header.time);
		return true;
	case CHAIN_COPY:
		walk_copy(walk, target, now);
		return true;
	case CHAIN_EMIT:
		walk->rows[walk->row_count++ % ROWS_IN_PART] = (struct chain_row){
			now.value, { { WORD(walk, now.to), WORD(walk, now.x), WORD(walk, now.y) } }
		};
		return walk->row_count % ROWS_IN_PART ||
		       (chain_send_rows(walk, target) && walk->row_count < CHAIN_ROW_LIMIT);
	default:
		return chain_compute(&walk->machine, now);
	}
}

struct walk_loop {
	struct walk *walk;
	struct target *target;
	struct runtime_plan *plan;
};

static long walk_next(__u32 index, struct walk_loop *loop)
{
	return chain_step(loop->walk, loop->target, loop->plan) ? 0 : 1;
}

__noinline int chain_capture(struct target *target, struct runtime_plan *plan, __u64 time)
{
	if (!target || !plan)
		return 0;
	struct ticket ticket;
	struct walk *walk = record_begin(&ticket, target, RAW_STACK_RUNTIME, time, sizeof(*walk));
	if (!walk)
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	__builtin_memset(walk->machine.words, 0, CHAIN_WORD_COUNT * sizeof(__u64));
	walk->machine.next = walk->copied = walk->copy_failed = walk->row_count = 0;
	walk->machine.words[CHAIN_THREAD_POINTER] = task_thread_pointer(task);
	walk->machine.words[CHAIN_STACK_POINTER] = regs_sp(task_regs(task));
	walk->machine.words[CHAIN_FRAME_POINTER] = regs_frame_pointer(task_regs(task));
	walk->machine.words[CHAIN_PHP_INSTRUCTION] = regs_php_instruction(task_regs(task));
	walk->machine.words[CHAIN_PID] = target->pid;
	walk->runtime = plan->runtime;
	struct walk_loop loop = { walk, target, plan };
	bpf_loop(target->in_nmi ? STEP_LIMIT_IN_NMI : CHAIN_STEP_LIMIT, walk_next, &loop, 0);
	if (walk->row_count % ROWS_IN_PART)
		chain_send_rows(walk, target);
	record_discard(&ticket, walk);
	return 0;
}
