/* The last steps before the writer meets a target's data. */
#include <pthread.h>

#include "shared/sandbox.h"
#include "writer/state.h"

#define ORPHAN_SECONDS 3

/* Ends a writer that outlives its collector, stuck on an output that nobody reads. */
static void *outlive_briefly(void *socket)
{
	struct pollfd hangup = { .fd = *(int *)socket };
	while (poll(&hangup, 1, -1) < 0)
		;
	sleep(ORPHAN_SECONDS);
	_exit(EXIT_FAILURE);
}

struct tracer_error *writer_confine(struct writer *writer)
{
	TRY(sandbox_close());
	pthread_t thread;
	int errnum = pthread_create(&thread, NULL, outlive_briefly, &writer->socket);
	return errnum ? tracer_error_create(errnum, "start the writer's watchdog") : NULL;
}
