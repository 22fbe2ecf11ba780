/* Tells the user when so many events came too late to be put in order that durations may be off. */
#include <inttypes.h>

#include "writer/state.h"

/* A few come from any thread that is preempted between taking the time and writing its record. */
#define LATE_WORTH_TELLING 100

static void late_tell(struct writer *writer, void *state, uint64_t time)
{
	struct merge *merge = &writer->merge;
	if (merge->late_count >= LATE_WORTH_TELLING)
		writer_warn(writer,
			    "%" PRIu64 " records came up to %" PRIu64 " ms too late to be put in "
			    "order, and have later times ('tracectl dump' marks them): record less "
			    "with -e",
			    merge->late_count, howmany(merge->late_by, MSEC));
	merge->late_count = merge->late_by = 0;
}

static struct tracer_error *late_init(struct writer *writer, void *state, bool *active)
{
	*active = true;
	return NULL;
}

static const struct module_ops late_module = {
	.name = "late",
	.init = late_init,
	.checkpoint = late_tell,
	.finish = late_tell,
};
REGISTER(modules, late_module);
