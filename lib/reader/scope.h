/* Stretches of time on particular threads. A zeroed scope has none. */
#pragma once

#include "base/map.h"

struct scope {
	struct map threads; /* By tid. */
};

/* Both ends belong to it. False when memory runs out. */
bool scope_add(struct scope *scope, uint32_t tid, uint64_t from, uint64_t to);
/* Call it after the last scope_add(), and before the questions. */
void scope_settle(struct scope *scope);
void scope_deinit(struct scope *scope);

bool scope_has_thread(const struct scope *scope, uint32_t tid);
bool scope_has(const struct scope *scope, uint32_t tid, uint64_t time);
/* The first part of *from to *to that is in the scope, in place. False if there is none. */
bool scope_clip(const struct scope *scope, uint32_t tid, uint64_t *from, uint64_t *to);
