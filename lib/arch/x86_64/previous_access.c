#include "arch/x86_64/previous_access.h"

#include "arch/x86_64/register_replay.h"
#include "base/util.h"
#include "wire/events.h"

struct sweep {
	size_t starts[REPLAY_INSN_LIMIT]; /* Of the last instructions before the sample, in a ring.
					   */
	size_t count;
	size_t entry; /* The last place up to the sample that can be reached other than in sequence.
		       */
	struct x86_insn before, at;
};

static bool falls_through(const struct x86_insn *insn)
{
	return insn->class == X86_OTHER || insn->class == X86_BRANCH;
}

/* Instructions cannot be decoded backwards, so this goes from the function's start. */
static bool sweep_run(struct bytes function, size_t offset, struct sweep *sweep)
{
	struct x86_insn insn;
	for (size_t at = 0; at < function.size; at += insn.length) {
		if (!x86_decode((struct bytes){ function.data + at, function.size - at }, &insn))
			return false;
		if (at == offset)
			sweep->at = insn;
		if (at < offset) {
			sweep->starts[sweep->count++ % REPLAY_INSN_LIMIT] = at;
			sweep->before = insn;
		}
		if (at < offset && !falls_through(&insn))
			sweep->entry = MAX(sweep->entry, at + insn.length);
		if (insn.direct && x86_target(&insn, at) <= offset)
			sweep->entry = MAX(sweep->entry, x86_target(&insn, at));
	}
	return sweep->at.length;
}

struct previous previous_find(struct bytes function, size_t offset)
{
	struct sweep sweep = { 0 };
	bool swept = sweep_run(function, offset, &sweep);
	/* A repeated instruction is interrupted in its course, its registers on the next item. */
	if (swept && sweep.at.repeated)
		return (struct previous){ .insn = sweep.at };
	if (!swept || !offset)
		return (struct previous){ .obstacle = MEMORY_NO_CODE };

	struct previous found = { .distance = sweep.before.length, .insn = sweep.before };
	if (found.insn.class != X86_CALL && found.insn.class != X86_RETURN &&
	    !found.insn.operand_count)
		found.obstacle = MEMORY_NO_OPERAND; /* A jump that led here has none either. */
	else if (sweep.entry == offset)
		found.obstacle = MEMORY_NO_CODE;
	for (size_t i = 0; i < MIN(sweep.count, REPLAY_INSN_LIMIT); i++)
		if (sweep.starts[i] >= sweep.entry && offset - sweep.starts[i] <= LEAD_IN_SIZE)
			found.lead_in_size =
				MAX(found.lead_in_size, (uint32_t)(offset - sweep.starts[i]));
	memcpy(found.lead_in, function.data + offset - found.lead_in_size, found.lead_in_size);
	return found;
}

/* push and pop are too common to give up on, and move the stack pointer by their operand's size. */
static bool stack_pointer_undo(const struct x86_insn *insn, struct x86_registers *registers)
{
	bool push = !strcmp(insn->mnemonic, "push");
	if (!push &&
	    (strcmp(insn->mnemonic, "pop") != 0 || insn->written_registers == 1U << X86_RSP))
		return false;
	registers->value[X86_RSP] +=
		push ? insn->operands[0].size : -(uint64_t)insn->operands[0].size;
	return true;
}

size_t previous_accesses(const struct previous *previous, const struct x86_registers *sampled,
			 struct x86_access ret[X86_ACCESS_LIMIT], uint32_t *obstacle)
{
	const struct x86_insn *insn = &previous->insn;
	struct x86_registers before = *sampled;
	struct bytes lead_in = { previous->lead_in, previous->lead_in_size };
	uint32_t changed =
		previous->distance ? insn->address_registers & insn->written_registers : 0;
	before.value[X86_RIP] -= previous->distance;
	*obstacle = previous->obstacle;
	if (*obstacle)
		return 0;
	*obstacle = MEMORY_CLOBBERED;
	if (changed == 1U << X86_RSP && stack_pointer_undo(insn, &before))
		changed = 0;
	if ((insn->address_registers & 1U << X86_GS_BASE) ||
	    (changed && !replay_registers(lead_in, sampled, changed, &before)))
		return 0;
	*obstacle = MEMORY_NO_OPERAND;
	return insn->repeated && !before.value[X86_RCX] ? 0 : x86_accesses(insn, &before, ret);
}

uint64_t sampled_registers(const struct memory_sample_record *sample, struct x86_registers *ret)
{
	*ret = (struct x86_registers){ 0 };
	memcpy(ret->value, sample->registers, sizeof(sample->registers));
	ret->value[X86_FS_BASE] = sample->thread_pointer;
	ret->value[X86_RIP] = sample->ip;
	return ret->value[X86_RSP];
}
