/* -e heap: gives a command the preload library, and running processes the agent; else uprobes. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "arch/arch.h"
#include "control/sources.h"
#include "record/heap_agent.h"
#include "record/program.h"
#include "record/progress.h"
#include "sys/installed.h"
#include "sys/memfd.h"
#include "sys/procfs.h"
#include "sys/user_ring.h"
#include "text/units.h"
#include "wire/agent.h"
#include "wire/heap_records.h"

#define SHARD_COUNT 16

struct heap_plugin {
	char *library; /* NULL without the preload library. */
	char ring_path[72], interval[24];
	struct heap_keeper keeper;
};

static struct tracer_error *ring_create(uint64_t interval, int *ret)
{
	const struct user_ring_shape shape = {
		.shard_count = SHARD_COUNT,
		.shard_size = interval < HEAP_BUSY_INTERVAL ? 4 * MIB : 1 * MIB,
		.record_limit = 32 * KIB,
	};
	return user_ring_create(shape, ret);
}

static struct tracer_error *preload_prepare(struct record_session *session,
					    struct heap_plugin *heap, uint64_t interval)
{
	TRY(installed_path("libtracer-preload.so", &heap->library));
	if (strpbrk(heap->library, " :"))
		return tracer_error_create(-ENOTSUP,
					   "LD_PRELOAD cannot name %s; move it to a path without "
					   "spaces or colons, or use --heap-method uprobes",
					   heap->library);
	scoped_fd ring = -1;
	TRY(ring_create(interval, &ring));
	/* An emulator or a stepper would take the breakpoint for the program's own. */
	struct bytes code = arch_native()->empty_function;
	struct stat status;
	if ((!events_include(json_object_get(session->options, "events"), "insn") &&
	     pwrite(ring, code.data, code.size, offsetof(struct user_ring, trap)) < 0) ||
	    fstat(ring, &status) < 0)
		return tracer_error_create(errno, "set up the ring");
	TRY(message_add_fd(&session->request, "heap_ring", ring));
	/* Each process opens it through this one, so no descriptor has to survive in the command.
	 */
	snprintf(heap->ring_path, sizeof(heap->ring_path), "%ju /proc/%u/fd/%d",
		 (uintmax_t)status.st_ino, procfs_self(),
		 message_fd(&session->request, "heap_ring", 0));
	snprintf(heap->interval, sizeof(heap->interval), "%" PRIu64, interval);
	return NULL;
}

/* With the file, the daemon can probe a program's own allocator before the program starts. */
static struct tracer_error *uprobes_prepare(struct record_session *session)
{
	if (events_include(json_object_get(session->options, "events"), "insn"))
		return tracer_error_create(-ENOTSUP, "-e insn,heap needs a command that is linked "
						     "dynamically, and the preload library");
	scoped_fd program = open(session->program, O_RDONLY | O_CLOEXEC);
	return program < 0 ? NULL : message_add_fd(&session->request, "heap", program);
}

/*
 * The targets may belong to several users and all write to the ring, so the trap that they run is
 * in a copy that none can change.
 */
static struct tracer_error *trap_create(int ring, int *ret)
{
	struct user_ring header;
	struct bytes code = arch_native()->empty_function;
	if (pread(ring, &header, sizeof(header), 0) < 0)
		return tracer_error_create(errno, "set up the ring");
	header.closed = USER_RING_NOT_YET;
	memcpy(header.trap, code.data, code.size);
	if (pwrite(ring, &header, sizeof(header), 0) < 0)
		return tracer_error_create(errno, "set up the ring");
	return memfd_create_sealed(AGENT_TRAP_NAME,
				   (struct bytes){ (void *)&header, sizeof(header) }, ret);
}

static struct tracer_error *agent_prepare(struct record_session *session, struct heap_plugin *heap,
					  uint64_t interval, bool insists)
{
	scoped_fd ring = -1;
	scoped_fd trap = -1;
	TRY(ring_create(interval, &ring));
	TRY(trap_create(ring, &trap));
	struct tracer_error *err = heap_keeper_start(
		session, (struct agent_options){ ring, trap, interval }, insists, &heap->keeper);
	if (err && (insists || tracer_error_errno(err) != ENOSYS))
		return err;
	tracer_error_destroy(err);
	if (!heap->keeper.attached) {
		heap_keeper_stop(&heap->keeper);
		return NULL;
	}
	if (json_object_set_new(session->request.body, "heap_pause_ns",
				json_integer((json_int_t)heap->keeper.pause_ns)))
		return tracer_error_nomem();
	TRY(message_add_fd(&session->request, "heap_ring", ring));
	return message_add_fd(&session->request, "heap_trap", trap);
}

static struct tracer_error *heap_prepare(struct record_session *session, void *state, bool *active)
{
	json_t *options = session->options, *events = json_object_get(options, "events");
	if (!(*active = events_include(events, "heap")))
		return NULL;

	const char *method = option_string(options, "heap_method", "auto");
	uint64_t interval =
		option_number(options, "heap_interval",
			      events_include(events, "insn") ? 1 : HEAP_DEFAULT_INTERVAL);
	TRY(option_set(options, "heap_interval", json_integer((json_int_t)interval)));
	if (!session->argv && !strcmp(method, "preload"))
		return tracer_error_create(-EINVAL, "--heap-method preload needs a command");
	/* Stepping needs ptrace, and the program's code as it is. */
	bool takes_agent = (option_given(options, "pid") || option_given(options, "tid")) &&
			   !events_include(events, "insn");
	if (!takes_agent && !strcmp(method, "agent"))
		return tracer_error_create(-EINVAL,
					   "--heap-method agent needs -p or -t, without -e insn");
	if (takes_agent && strcmp(method, "uprobes") != 0)
		return agent_prepare(session, state, interval, !strcmp(method, "agent"));
	if (!session->argv)
		return NULL;
	/* A detached client is gone before the command can open the ring. */
	if (!strcmp(method, "auto") &&
	    (option_given(options, "detach") || program_inspect(session->program).defeats_preload))
		method = "uprobes";
	return strcmp(method, "uprobes") ? preload_prepare(session, state, interval)
					 : uprobes_prepare(session);
}

static void heap_in_child(struct record_session *session, void *state)
{
	const struct heap_plugin *heap = state;
	const char *others = getenv("LD_PRELOAD");
	scoped_free char *preload = NULL;
	if (!heap->library ||
	    asprintf(&preload, "%s%s%s", heap->library, others ? ":" : "", others ?: "") < 0)
		return;
	setenv("LD_PRELOAD", preload, true);
	setenv(HEAP_RING_VARIABLE, heap->ring_path, true);
	setenv(HEAP_INTERVAL_VARIABLE, heap->interval, true);
}

static struct tracer_error *heap_started(struct record_session *session, void *state)
{
	struct heap_plugin *heap = state;
	if (!heap->keeper.pid)
		return NULL;
	uint64_t count = heap->keeper.attached;
	progress_say("The heap's agent is in %" PRIu64 " process%s; the longest pause was %s.",
		     count, count > 1 ? "es" : "", human_duration(heap->keeper.pause_ns).text);
	/* Left alone, the keeper waits for the recording's end. */
	if (option_given(session->options, "detach"))
		heap->keeper.pid = 0;
	return NULL;
}

static void heap_deinit(struct record_session *session, void *state)
{
	struct heap_plugin *heap = state;
	heap_keeper_stop(&heap->keeper);
	free(heap->library);
}

static const struct record_plugin heap_plugin = {
	.name = "heap",
	.state_size = sizeof(struct heap_plugin),
	.prepare = heap_prepare,
	.in_child = heap_in_child,
	.started = heap_started,
	.deinit = heap_deinit,
};
REGISTER(record_plugins, heap_plugin);
