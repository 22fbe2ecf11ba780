/* A process's mappings, as a tree of ranges that do not overlap; and the objects that they map. */
#pragma once

#include "model/model.h"

/* These are false when memory runs out. */

/* Replaces what the range held. Takes a reference to the object. */
bool mappings_insert(struct process *process, const struct mapping *mapping);
/* Unmaps the range, except for mappings announced after the time `until`. */
bool mappings_remove(struct process *process, uint64_t start, uint64_t end, uint64_t until);
/* Copies the mappings that were announced at `since` or later. */
bool mappings_copy(struct process *to, const struct process *from, uint64_t since);
void mappings_clear(struct process *process);

/* The model's one object for what a mapping event describes; borrowed. NULL without memory. */
struct object *objects_find(struct model *model, const struct tracer_event *event);
/* Forgets the objects that nothing else refers to. */
void objects_prune(struct model *model);
void objects_clear(struct model *model);

/* Removes the task whose exit was the last event, which had to stay valid for that event. */
void model_settle(struct model *model);
