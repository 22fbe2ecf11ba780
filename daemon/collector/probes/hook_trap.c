#include "collector/probes/hook_trap.h"

#include "base/util.h"
#include "tracer.skel.h"
#include "wire/user_ring.h"

struct tracer_error *hook_trap_attach(struct hook_trap *trap, struct collector *collector,
				      int ring_fd, int program_fd)
{
	const struct recording *recording = collector_recording(collector);
	struct probe_site site = { .offset = offsetof(struct user_ring, trap) };
	uint8_t first;
	if (pread(ring_fd, &first, 1, (off_t)site.offset) != 1 || !first)
		return NULL;
	trap->setup.cookies_fd = bpf_map__fd(collector_bpf(collector)->maps.site_cookies);
	trap->setup.programs[0].fd = program_fd;
	trap->setup.threads_only = recording_flag(recording, "no_children");
	TRY(uprobe_events_init(&trap->setup.events));
	size_t refused = 0;
	TRY(site_groups_init(&trap->groups, &trap->setup, ring_fd, &(probe_plan){ &site, 1 },
			     &refused));
	vec_for_each(&recording->pids, pid)
		TRY(site_groups_bind(&trap->groups, &trap->setup, *pid, &trap->fds));
	vec_for_each(&recording->descendants, pid)
		TRY(site_groups_bind(&trap->groups, &trap->setup, *pid, &trap->fds));
	return NULL;
}

void hook_trap_deinit(struct hook_trap *trap)
{
	vec_for_each(&trap->fds, fd)
		close(*fd);
	vec_deinit(&trap->fds);
	site_groups_deinit(&trap->groups, &trap->setup);
	if (trap->setup.programs[0].fd)
		uprobe_events_deinit(&trap->setup.events);
}
