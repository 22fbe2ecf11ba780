/* Gives back the memory that a burst took: the allocator alone keeps all below its highest block.
 */
#include <malloc.h>

#include "writer/writer.h"

#define TRIM_INTERVAL (10 * SEC)

struct trim {
	uint64_t time;
};

static void trim_poll(struct writer *writer, void *state)
{
	struct trim *trim = state;
	uint64_t now = writer_time(writer);
	if (now - trim->time < TRIM_INTERVAL)
		return;
	if (trim->time)
		malloc_trim(0);
	trim->time = now;
}

static struct tracer_error *trim_init(struct writer *writer, void *state, bool *active)
{
	*active = true;
	return NULL;
}

static const struct module_ops trim_module = {
	.name = "trim",
	.state_size = sizeof(struct trim),
	.init = trim_init,
	.poll = trim_poll,
};
REGISTER(modules, trim_module);
