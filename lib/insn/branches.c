#include "insn/branches.h"

static bool is_taken(const struct insn *from, const struct insn *to)
{
	/* A string instruction repeats at its own address. */
	if (from->flow == INSN_PLAIN && to->ip == from->ip)
		return false;
	return from->flow > INSN_BRANCH || to->ip != from->ip + from->size;
}

static struct tracer_error *take_run(struct insn_consumer *consumer, const struct insn_run *run)
{
	struct insn_branches *branches = (struct insn_branches *)consumer;
	struct map_entry *last = map_insert(&branches->last_insns, run->task->index);
	if (!last)
		return tracer_error_nomem();
	const struct insn *from = run->start == INSN_AFTER_GAP ? NULL : last->pointer;
	for (size_t i = 0; i < run->step_count; i++) {
		const struct insn *to = run->steps[i].block->insns;
		bool diverted = !i && run->start == INSN_DIVERTED;
		if (from && (diverted || is_taken(from, to)))
			TRY(branches->taken(branches, run,
					    (struct insn_branch){ from, to, diverted }));
		from = to + run->steps[i].count - 1;
	}
	last->pointer = (void *)from;
	return NULL;
}

struct insn_consumer *insn_branches_consumer(struct insn_branches *branches)
{
	branches->consumer = (struct insn_consumer){ .need = INSN_NEED_ORDER, .run = take_run };
	return &branches->consumer;
}

void insn_branches_deinit(struct insn_branches *branches)
{
	map_deinit(&branches->last_insns);
}

const char *insn_branch_type(struct insn_branch branch)
{
	static const char *const types[] = {
		[INSN_PLAIN] = "interrupt",
		[INSN_BRANCH] = "conditional",
		[INSN_JUMP] = "jump",
		[INSN_CALL] = "call",
		[INSN_RETURN] = "return",
		[INSN_SYSCALL] = "syscall",
		[INSN_FAR_RETURN] = "far_return",
	};
	return types[branch.diverted ? INSN_PLAIN : branch.from->flow];
}
