/* Shares a process's agent among the recordings that want it. */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "agent/state.h"
#include "sys/procfs.h"
#include "wire/heap_records.h"

static uint64_t session_address(const struct agent *agent, unsigned index)
{
	return image_symbol(agent, "hook_sessions") + index * sizeof(struct hook_session);
}

static struct tracer_error *session_read(const struct agent *agent, unsigned index,
					 struct hook_session *ret)
{
	return inject_read(agent->inject, session_address(agent, index), ret, sizeof(*ret));
}

static bool session_is_used(const struct agent *agent, unsigned index)
{
	return agent->control.listeners & 1u << index;
}

int session_find(const struct agent *agent)
{
	for (unsigned i = 0; i < AGENT_SESSION_LIMIT; i++)
		if (session_is_used(agent, i) &&
		    agent->control.leases[i].id == agent->recording->lease.id)
			return (int)i;
	return -1;
}

/* Its trap has a breakpoint only while the daemon records, and its owner is there before that. */
static bool session_lives(const struct agent *agent, unsigned index)
{
	const struct agent_lease *lease = &agent->control.leases[index];
	if (procfs_stat_field(lease->owner, STAT_START_TIME) == lease->owner_start &&
	    procfs_stat_field(lease->owner, STAT_MEMORY_SIZE))
		return true;
	struct hook_session session;
	struct user_ring ring;
	uint8_t trap = 0;
	struct tracer_error *err =
		session_read(agent, index, &session)
			?: inject_read(agent->inject, (uintptr_t)session.ring, &ring, sizeof(ring))
			?: inject_read(agent->inject, (uintptr_t)session.trap, &trap, 1);
	tracer_error_destroy(err);
	return !err && !ring.closed && trap != ring.trap[0];
}

struct tracer_error *sessions_end(struct agent *agent, bool own_too)
{
	int own = session_find(agent);
	for (unsigned i = 0; i < AGENT_SESSION_LIMIT; i++)
		if (session_is_used(agent, i) &&
		    ((int)i == own ? own_too : !session_lives(agent, i)))
			agent->control.listeners &= ~(1u << i);
	return CONTROL_WRITE(agent, listeners);
}

/*
 * A thread may still be in a hook for an earlier session, so a ring is never unmapped: it is only
 * replaced by one of its shape. *previous is zeroed if there is none to replace.
 */
static struct tracer_error *session_choose(const struct agent *agent, unsigned *index,
					   struct hook_session *previous)
{
	int best = 0;
	for (unsigned i = 0; i < AGENT_SESSION_LIMIT; i++) {
		struct hook_session session;
		TRY(session_read(agent, i, &session));
		bool fits = session.ring && !memcmp(&session.shape, &agent->recording->shape,
						    sizeof(session.shape));
		int merit = session_is_used(agent, i) ? 0 : fits ? 2 : !session.ring;
		if (merit <= best)
			continue;
		best = merit;
		*index = i;
		*previous = fits ? session : (struct hook_session){ 0 };
	}
	return best ? NULL : tracer_error_create(-EBUSY, "other recordings have its agent");
}

static struct tracer_error *session_write(struct agent *agent, unsigned index, uint64_t ring,
					  uint64_t trap)
{
	const struct agent_recording *recording = agent->recording;
	struct agent_lease *lease = &agent->control.leases[index];
	uint32_t generation = lease->generation + 1;
	*lease = recording->lease;
	lease->generation = generation;
	struct hook_session session = {
		.ring = (void *)ring,
		.shape = recording->shape,
		.every_block = recording->options.interval == 1,
		.trap_is_probed = true,
		.never_waits = recording->options.interval >= HEAP_BUSY_INTERVAL,
		.trap = (void *)(trap + offsetof(struct user_ring, trap)),
		.interval = recording->options.interval,
		.salt = generation,
	};
	TRY(inject_write(agent->inject, session_address(agent, index), &session, sizeof(session)));
	TRY(CONTROL_WRITE(agent, leases[index]));
	agent->control.listeners |= 1u << index;
	return CONTROL_WRITE(agent, listeners);
}

struct tracer_error *session_begin(struct agent *agent)
{
	const struct agent_recording *recording = agent->recording;
	struct hook_session old = { 0 };
	unsigned index = 0;
	TRY(session_choose(agent, &index, &old));
	if (old.ring) {
		image_clear(agent, "hook_tables", index, AGENT_SESSION_LIMIT);
		image_clear(agent, "hook_rules", 0, 1);
	}
	if (old.ring && !agent->control.listeners)
		image_clear(agent, "agent_threads", 0, 1);

	int fixed = old.ring ? MAP_FIXED : 0;
	size_t trap_offset = offsetof(struct user_ring, trap);
	struct inject_file files[] = {
		{ recording->options.ring_fd, PROT_READ | PROT_WRITE, MAP_SHARED | fixed,
		  (uintptr_t)old.ring, user_ring_size(&recording->shape) },
		{ recording->options.trap_fd, PROT_READ | PROT_EXEC, MAP_PRIVATE | fixed,
		  old.ring ? (uintptr_t)old.trap - trap_offset : 0, trap_offset + 1 },
	};
	TRY(inject_map_files(agent->inject, files, ARRAY_SIZE(files)));
	tracer_error_destroy(INJECT_SYSCALL(agent->inject, NULL, SYS_madvise, files[0].address,
					    files[0].size, MADV_DONTDUMP));
	return session_write(agent, index, files[0].address, files[1].address);
}
