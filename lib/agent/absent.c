/* Stands in for this folder on an architecture that has no agent. */
#include "agent/agent.h"

struct tracer_error *agent_recording_create(struct agent_options options,
					    struct agent_recording **ret)
{
	return tracer_error_create(-ENOSYS, "there is no agent for this architecture");
}

void agent_recording_destroy(struct agent_recording *recording)
{
}

struct tracer_error *agent_attach(struct agent_recording *recording, uint32_t pid)
{
	return agent_recording_create((struct agent_options){ 0 }, NULL);
}

struct tracer_error *agent_detach(struct agent_recording *recording, uint32_t pid)
{
	return NULL;
}

uint64_t agent_pause_ns(const struct agent_recording *recording)
{
	return 0;
}
