/* What the trigger module needs to hear from the one that pairs calls. */
#pragma once

#include "probes/selector.h"
#include "writer/writer.h"

/* end is the call_end event of a call of that function. */
void trigger_see_call(struct writer *writer, const struct chosen_function *function,
		      const struct tracer_event *end);
