/* The steps of attaching and detaching. After each, the process can run on and be attached again.
 */
#include <sys/stat.h>

#include "agent/state.h"
#include "sys/procfs.h"

struct tracer_error *agent_recording_create(struct agent_options options,
					    struct agent_recording **ret)
{
	scoped(agent_recording_destroy_pointee) struct agent_recording *recording =
		calloc(1, sizeof(*recording));
	if (!recording)
		return tracer_error_nomem();
	recording->options = options;
	recording->image.fd = -1;
	struct stat trap;
	if (fstat(options.trap_fd, &trap) < 0 ||
	    pread(options.ring_fd, &recording->shape, sizeof(recording->shape),
		  offsetof(struct user_ring, shape)) < 0)
		return tracer_error_create(errno, "read the ring");
	uint32_t self = procfs_self();
	recording->lease =
		(struct agent_lease){ trap.st_ino, procfs_stat_field(self, STAT_START_TIME), self };
	TRY(image_init(&recording->image));
	*ret = take_ptr(recording);
	return NULL;
}

void agent_recording_destroy(struct agent_recording *recording)
{
	if (!recording)
		return;
	object_files_deinit(&recording->files);
	image_deinit(&recording->image);
	free(recording);
}

uint64_t agent_pause_ns(const struct agent_recording *recording)
{
	return recording->pause_ns;
}

static void agent_close(struct agent *agent)
{
	struct agent_recording *recording = agent->recording;
	if (agent->inject)
		recording->pause_ns = MAX(recording->pause_ns, inject_pause_ns(agent->inject));
	inject_close(agent->inject);
	vec_deinit(&agent->objects);
}

static struct tracer_error *agent_load(struct inject *inject, void *agent)
{
	TRY(program_check_threads(agent));
	return ((struct agent *)agent)->base ? NULL : image_load(agent);
}

static struct tracer_error *agent_join(struct inject *inject, void *agent)
{
	return session_begin(agent);
}

/* Hooks that nobody listens to only pass calls on, so one that cannot be removed does no harm. */
static void hooks_remove_unless_shared(struct agent *agent)
{
	if (agent->control.listeners)
		return;
	detours_close(agent);
	tracer_error_destroy(python_set_hooked(agent, false));
}

/* The session comes last, since it is what tells the daemon to leave the process to the agent. */
static struct tracer_error *hooks_install(struct agent *agent)
{
	TRY(detours_build(agent));
	TRY(detours_open(agent));
	TRY(python_set_hooked(agent, true));
	return inject_paused(agent->inject, INJECT_ONE_THREAD, agent_join, agent);
}

struct tracer_error *agent_attach(struct agent_recording *recording, uint32_t pid)
{
	scoped(agent_close) struct agent agent = { recording };
	TRY(inject_open(pid, &agent.inject));
	TRY(image_find(&agent));
	if (session_find(&agent) >= 0)
		return NULL;
	TRY(objects_list(agent.inject, &recording->files, &agent.objects));
	TRY(program_check(&agent));
	if (!agent.base || !agent.control.program.tid_offset)
		TRY(inject_paused(agent.inject, INJECT_ONE_THREAD, agent_load, &agent));
	TRY(program_describe(&agent));
	TRY(sessions_end(&agent, false));
	struct tracer_error *err = hooks_install(&agent);
	if (err)
		hooks_remove_unless_shared(&agent);
	return err;
}

struct tracer_error *agent_detach(struct agent_recording *recording, uint32_t pid)
{
	scoped(agent_close) struct agent agent = { recording };
	TRY(inject_open(procfs_live_thread(pid), &agent.inject));
	TRY(image_find(&agent));
	if (!agent.base)
		return NULL;
	bool intact = session_find(&agent) < 0 || detours_are_open(&agent);
	TRY(sessions_end(&agent, true));
	hooks_remove_unless_shared(&agent);
	return intact ? NULL
		      : tracer_error_create(-ESTALE,
					    "a debugger or a uprobe removed one of its hooks");
}
