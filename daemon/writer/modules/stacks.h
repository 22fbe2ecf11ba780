/* What the stacks module offers the writer's other modules, on the writer's thread. */
#pragma once

#include "writer/stacks/walker.h"
#include "writer/writer.h"

/* In init: where writer_stack() starts for records of this kind, if not where they were captured.
 */
void stacks_set_start(struct writer *writer, unsigned kind, stack_start_fn *start);

/* The frame of a code address. flags is 0 or FRAME_RETURN. */
uint32_t stacks_frame(struct writer *writer, const struct process *process, uint64_t address,
		      uint32_t flags);
/* The stack of one FRAME_DATA frame if the address is in an object's image or .bss; else 0. */
uint32_t stacks_of_data(struct writer *writer, const struct process *process, uint64_t address);

struct runtime_process;
/* Calls fn for each attached runtime of each process. Between rounds, or at the finish. */
void stacks_each_runtime(struct writer *writer,
			 void (*fn)(void *arg, struct runtime_process *runtime), void *arg);

/* The code of the function that holds the address, and its start. It lasts until the next call. */
bool stacks_function(struct writer *writer, const struct process *process, uint64_t address,
		     uint64_t *start, struct bytes *code);
/* For any other question about the object of an executable mapping. Each is a round trip. */
struct inspector *stacks_inspector(struct writer *writer);
/* If the record's wait is for a lock of a language's runtime, puts that in the futex's place. */
void stacks_describe_lock(struct writer *writer, const struct process *process,
			  const struct record *record, struct event_wait *wait);
