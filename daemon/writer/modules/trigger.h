/* What the trigger module needs to hear from those that pair calls and requests. */
#pragma once

#include "probes/selector.h"
#include "writer/writer.h"

/* end is the call_end event of a call of that function. */
void trigger_see_call(struct writer *writer, const struct chosen_function *function,
		      const struct tracer_event *end);
/* end is the request's request_end event, and flags its enum request_flag. name ends in a NUL. */
void trigger_see_request(struct writer *writer, struct bytes name, uint64_t flags,
			 uint64_t duration, const struct tracer_event *end);
