/* -e heap: gives a command the preload library and its ring, or else asks for uprobes. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "arch/arch.h"
#include "control/sources.h"
#include "record/plugin.h"
#include "record/program.h"
#include "sys/installed.h"
#include "sys/procfs.h"
#include "sys/user_ring.h"
#include "wire/heap_records.h"

#define SHARD_COUNT 16

struct heap_plugin {
	char *library; /* NULL with uprobes. */
	char ring_path[72], interval[24];
};

static struct tracer_error *preload_prepare(struct record_session *session,
					    struct heap_plugin *heap, uint64_t interval)
{
	TRY(installed_path("libtracer-preload.so", &heap->library));
	if (strpbrk(heap->library, " :"))
		return tracer_error_create(-ENOTSUP,
					   "LD_PRELOAD cannot name %s; move it to a path without "
					   "spaces or colons, or use --heap-method uprobes",
					   heap->library);
	const struct user_ring_shape shape = {
		.shard_count = SHARD_COUNT,
		.shard_size = interval < HEAP_BUSY_INTERVAL ? 4 * MIB : 1 * MIB,
		.record_limit = 32 * KIB,
	};
	scoped_fd ring = -1;
	TRY(user_ring_create(shape, &ring));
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

static void heap_deinit(struct record_session *session, void *state)
{
	struct heap_plugin *heap = state;
	free(heap->library);
}

static const struct record_plugin heap_plugin = {
	.name = "heap",
	.state_size = sizeof(struct heap_plugin),
	.prepare = heap_prepare,
	.in_child = heap_in_child,
	.deinit = heap_deinit,
};
REGISTER(record_plugins, heap_plugin);
