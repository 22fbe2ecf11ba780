#include "collector/probes/hook_trap.h"

#include <fcntl.h>

#include "arch/arch.h"
#include "base/util.h"
#include "sys/memfd.h"
#include "tracer.skel.h"
#include "wire/agent.h"

/* Makes no groups if the file has no trap. */
static struct tracer_error *groups_make(struct hook_trap *trap, struct collector *collector,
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
	return site_groups_init(&trap->groups, &trap->setup, ring_fd, &(probe_plan){ &site, 1 },
				&refused);
}

struct tracer_error *hook_trap_attach_everywhere(struct hook_trap *trap,
						 struct collector *collector, int trap_fd,
						 int program_fd)
{
	/* A client must not get a breakpoint into a file that other users run. Only a
	 * memfd can have more than that seal. */
	struct user_ring header;
	if (fcntl(trap_fd, F_GET_SEALS) <= F_SEAL_SEAL ||
	    pread(trap_fd, &header, sizeof(header), 0) != sizeof(header) ||
	    header.magic != USER_RING_MAGIC)
		return tracer_error_create(-EBADMSG,
					   "the client's trap is not one of this version");
	TRY(groups_make(trap, collector, trap_fd, program_fd));
	return site_groups_bind(&trap->groups, &trap->setup, 0, &trap->fds);
}

struct tracer_error *hook_trap_attach(struct hook_trap *trap, struct collector *collector,
				      int ring_fd, int program_fd)
{
	const struct recording *recording = collector_recording(collector);
	TRY(groups_make(trap, collector, ring_fd, program_fd));
	vec_for_each(&recording->pids, pid)
		TRY(site_groups_bind(&trap->groups, &trap->setup, *pid, &trap->fds));
	vec_for_each(&recording->descendants, pid)
		TRY(site_groups_bind(&trap->groups, &trap->setup, *pid, &trap->fds));
	return NULL;
}

static bool trap_has_breakpoint(void *pid, const struct memfd_mapping *mapping)
{
	if (strncmp(mapping->name, AGENT_TRAP_NAME, strlen(AGENT_TRAP_NAME)) != 0)
		return false;
	char path[32];
	uint8_t first;
	snprintf(path, sizeof(path), "/proc/%u/mem", *(const uint32_t *)pid);
	scoped_fd memory = open(path, O_RDONLY | O_CLOEXEC);
	off_t place = (off_t)(mapping->start + offsetof(struct user_ring, trap));
	return pread(memory, &first, 1, place) == 1 && first != *arch_native()->empty_function.data;
}

bool hook_trap_serves_agent_in(uint32_t pid)
{
	return memfd_mappings_any(pid, trap_has_breakpoint, &pid);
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
