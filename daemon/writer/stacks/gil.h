/* Notes who held an interpreter's global lock while another thread wanted it. */
#pragma once

#include "writer/stacks/walker.h"
#include "writer/writer.h"

/* A zeroed one is empty. */
struct gil_watch {
	struct map waiters; /* By pid: the latest, as its tid and the millisecond. */
};

/* Sees each stack of a process that has a runtime, and may push a gil_held event. */
void gil_watch_see(struct gil_watch *watch, struct writer *writer, const struct record *record,
		   const struct walked *walked);
void gil_watch_deinit(struct gil_watch *watch);
