/* What the stacks module offers the writer's other modules, on the writer's thread, after init. */
#pragma once

#include "unwind/unwinder.h"
#include "writer/writer.h"

/* The frame of a code address. flags is 0 or FRAME_RETURN. */
uint32_t stacks_frame(struct writer *writer, const struct process *process, uint64_t address,
		      uint32_t flags);
/* The stack of these return addresses, innermost first. `cut` marks it as lacking callers. */
uint32_t stacks_of_returns(struct writer *writer, const struct process *process,
			   const uint64_t *addresses, size_t count, bool cut);
/* The stack of one FRAME_DATA frame if the address is in an object's image or .bss; else 0. */
uint32_t stacks_of_data(struct writer *writer, const struct process *process, uint64_t address);

/* The user registers and stack that were captured for the record that is being handled, or NULL. */
const struct stack_snapshot *stacks_snapshot(struct writer *writer, const struct record *record);

/* The user stack of that capture, where the instruction to name is the one that has just run. */
uint32_t stacks_of_caller(struct writer *writer, const struct record *record);

/* The same without the function that is about to return. */
uint32_t stacks_at_return(struct writer *writer, const struct record *record);
/* The same from the caller of the function whose frame pointer this is; 0 if that was not copied.
 */
uint32_t stacks_above_frame(struct writer *writer, const struct record *record, uint64_t frame);

/* The code of the function that holds the address, and its start. It lasts until the next call. */
bool stacks_function(struct writer *writer, const struct process *process, uint64_t address,
		     uint64_t *start, struct bytes *code);
/* For any other question about the object of an executable mapping. Each is a round trip. */
struct inspector *stacks_inspector(struct writer *writer);
