#include "memory/previous.h"

#include "format/events.h"

/* Instructions cannot be decoded backwards, so this sweeps the function from its start. */
struct previous previous_find(struct bytes function, size_t offset)
{
	struct previous found = { .obstacle = MEMORY_NO_CODE };
	struct x86_insn insn;
	bool jumped_to = false;
	for (size_t at = 0; at < function.size; at += insn.length) {
		if (!x86_decode((struct bytes){ function.data + at, function.size - at }, &insn))
			return (struct previous){ .obstacle = MEMORY_NO_CODE };
		/* A repeated instruction is interrupted in its course, its registers on the next
		 * item. */
		if (at == offset && insn.repeated)
			return (struct previous){ .insn = insn };
		if (at + insn.length == offset)
			found = (struct previous){ .distance = insn.length, .insn = insn };
		jumped_to |= insn.direct && x86_target(&insn, at) == offset;
	}
	if (found.obstacle)
		return found;

	bool falls_through = found.insn.class == X86_OTHER || found.insn.class == X86_BRANCH ||
			     found.insn.class == X86_SYSCALL;
	if (falls_through && !found.insn.operand_count)
		found.obstacle = MEMORY_NO_OPERAND; /* A jump that led here has none either. */
	else if (!falls_through || jumped_to)
		found.obstacle = MEMORY_NO_CODE;
	else if ((found.insn.address_registers & found.insn.written_registers) ||
		 (found.insn.address_registers & 1U << X86_GS_BASE))
		found.obstacle = MEMORY_CLOBBERED;
	return found;
}
