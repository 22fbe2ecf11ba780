/* -e heap: gives a command the preload library and its ring, or else asks for uprobes. */
#include <fcntl.h>
#include <inttypes.h>

#include "record/plugin.h"
#include "record/program.h"
#include "sys/installed.h"
#include "sys/user_ring.h"
#include "text/suggest.h"
#include "wire/heap_records.h"

#define SHARD_COUNT 16

enum method {
	METHOD_AUTO,
	METHOD_PRELOAD,
	METHOD_UPROBES,
};

struct heap_plugin {
	char *library; /* NULL with uprobes. */
	char ring_path[48], interval[24];
};

static const struct option_spec heap_options[] = {
	{ "heap-interval", 0, OPTION_SIZE, "BYTES",
	  "mean bytes between heap samples (512K); 1 records all", 0 },
	{ "heap-method", 0, OPTION_STRING, "HOW", "auto, preload or uprobes", 0 },
	{ 0 },
};

static bool events_list(const json_t *options, const char *name)
{
	size_t index;
	json_t *event;
	json_array_foreach(json_object_get(options, "events"), index, event)
		if (!strcmp(json_string_value(event), name))
			return true;
	return false;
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
	const struct user_ring_shape shape = {
		.shard_count = SHARD_COUNT,
		.shard_size = interval < HEAP_BUSY_INTERVAL ? 4 * MIB : 1 * MIB,
		.record_limit = 32 * KIB,
	};
	scoped_fd ring = -1;
	TRY(user_ring_create(shape, &ring));
	TRY(message_add_fd(&session->request, "heap_ring", ring));
	/* Each process opens it through this one, so no descriptor has to survive in the command.
	 */
	snprintf(heap->ring_path, sizeof(heap->ring_path), "/proc/%d/fd/%d", getpid(),
		 message_fd(&session->request, "heap_ring", 0));
	snprintf(heap->interval, sizeof(heap->interval), "%" PRIu64, interval);
	return NULL;
}

/* With the file, the daemon can probe a program's own allocator before the program starts. */
static struct tracer_error *uprobes_prepare(struct record_session *session)
{
	if (events_list(session->options, "insn"))
		return tracer_error_create(-ENOTSUP, "-e insn,heap needs a command that is linked "
						     "dynamically, and the preload library");
	scoped_fd program = open(session->program, O_RDONLY | O_CLOEXEC);
	return program < 0 ? NULL : message_add_fd(&session->request, "heap", program);
}

static struct tracer_error *heap_prepare(struct record_session *session, void *state, bool *active)
{
	static const char *const methods[] = { "auto", "preload", "uprobes", NULL };
	json_t *options = session->options;
	*active = events_list(options, "heap");
	if (!*active &&
	    (option_given(options, "heap_interval") || option_given(options, "heap_method")))
		return tracer_error_create(-EINVAL, "the --heap options need -e heap, or -e +heap");
	if (!*active)
		return NULL;

	size_t method = METHOD_AUTO;
	TRY(choice_find("--heap-method", option_string(options, "heap_method", "auto"), methods,
			&method));
	uint64_t interval = option_number(options, "heap_interval",
					  events_list(options, "insn") ? 1 : HEAP_DEFAULT_INTERVAL);
	if (!interval || interval > HEAP_INTERVAL_LIMIT)
		return tracer_error_create(
			-EINVAL, "--heap-interval must be from 1, for every block, to 1T");
	if (json_object_set_new(options, "heap_interval", json_integer((json_int_t)interval)))
		return tracer_error_nomem();
	if (!session->argv)
		return method == METHOD_PRELOAD
			       ? tracer_error_create(-EINVAL,
						     "--heap-method preload needs a command")
			       : NULL;
	/* A detached client is gone before the command can open the ring. */
	if (method == METHOD_AUTO &&
	    (option_given(options, "detach") || program_inspect(session->program).defeats_preload))
		method = METHOD_UPROBES;
	return method == METHOD_UPROBES ? uprobes_prepare(session)
					: preload_prepare(session, state, interval);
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
	.options = heap_options,
	.state_size = sizeof(struct heap_plugin),
	.prepare = heap_prepare,
	.in_child = heap_in_child,
	.deinit = heap_deinit,
};
REGISTER(record_plugins, heap_plugin);
