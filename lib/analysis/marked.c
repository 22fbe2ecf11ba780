#include "analysis/marked.h"

#include "analysis/code.h"

uint32_t marked_callers(struct marked_stacks *known, const struct tracer_reader *reader,
			uint32_t stack, const char *mark)
{
	const struct map_entry *found = map_find(&known->callers, stack);
	if (found)
		return (uint32_t)found->value;
	struct code code = code_first(reader, stack);
	while (code.stack &&
	       !(code.frame->flags & FRAME_SOURCE && !strcmp(code_function(reader, code), mark)))
		code = code_next(reader, code);
	uint32_t callers = code.stack ? reader_stack(reader, code.stack).callers : 0;
	struct map_entry *entry = map_insert(&known->callers, stack);
	if (entry)
		entry->value = callers;
	return callers;
}

void marked_stacks_deinit(struct marked_stacks *known)
{
	map_deinit(&known->callers);
}
