/* Files that could not be read, as both of the writer's threads find them. Each is told once. */
#pragma once

#include <pthread.h>

#include "base/intern.h"
#include "writer/writer.h"

/* Starts zeroed. */
struct problems {
	pthread_mutex_t lock;
	struct intern texts;
	uint32_t told;
};

/* An inspector's on_problem(), for a struct problems. */
void problems_add(void *problems, const char *text);
/* On the writer's thread. */
void problems_tell(struct problems *problems, struct writer *writer);
