#include "writer/services/planner.h"

#include <sys/socket.h>

#include "shared/sandbox.h"

/* The writer stands still for this long. */
#define CPU_LIMIT_NS (40 * SEC)
#define WAIT_NS (50 * SEC)
#define IDLE_NS (300 * SEC)

/* A reply is a varint 0 and the answer, or an errno and its message. */
static void planner_serve(void *arg, struct bytes request, struct buf *reply)
{
	struct planner *planner = arg;
	struct cursor question = cursor_of(request);
	scoped_message files = { 0 };
	buf_put_varint(reply, 0);
	struct tracer_error *err = message_receive(planner->far_end, &files)
					   ?: planner->fn(planner->arg, &files, &question, reply);
	if (!err)
		return;
	reply->size = 0;
	buf_put_varint(reply, (uint64_t)(tracer_error_errno(err) ?: EIO));
	buf_printf(reply, "%s", tracer_error_message(err));
	tracer_error_destroy(err);
}

struct tracer_error *planner_init(struct planner *planner, planner_fn *fn, void *arg)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
		return tracer_error_create(errno, "create a socket for the planner of probes");
	*planner = (struct planner){ fn, arg, .near_end = ends[0], .far_end = ends[1] };
	struct subprocess_spec spec = {
		.serve = planner_serve,
		.arg = planner,
		.confine = sandbox_close_parser,
		.keep_fd = planner->far_end,
		.cpu_limit_ns = CPU_LIMIT_NS,
		.wait_ns = WAIT_NS,
		.idle_ns = IDLE_NS,
	};
	return subprocess_init(&planner->worker, &spec);
}

void planner_deinit(struct planner *planner)
{
	if (!planner->fn)
		return;
	subprocess_deinit(&planner->worker);
	close_if_open(&planner->near_end);
	close_if_open(&planner->far_end);
	buf_deinit(&planner->reply);
}

struct tracer_error *planner_failure(void)
{
	return tracer_error_create(-EOPNOTSUPP, "reading it crashed or took too long");
}

static struct tracer_error *planner_call(struct planner *planner, const struct message *files,
					 const struct buf *question, bool *answered)
{
	TRY(message_send(planner->near_end, files));
	*answered = subprocess_call(&planner->worker, buf_bytes(question), &planner->reply);
	/* What a dead worker has left unread must not pass for the next question's. */
	if (!*answered)
		(void)recv(planner->far_end, NULL, 0, MSG_DONTWAIT);
	return NULL;
}

struct tracer_error *planner_ask(struct planner *planner, const struct message *files,
				 const struct buf *question, struct cursor *ret)
{
	if (question->failed)
		return tracer_error_nomem();
	/* A worker that has served before may have left while idle. */
	bool used = planner->worker.fd >= 0, answered = false;
	uint64_t start = now_ns();
	TRY(planner_call(planner, files, question, &answered));
	if (!answered && used && now_ns() - start < SEC)
		TRY(planner_call(planner, files, question, &answered));
	if (!answered)
		return planner_failure();

	*ret = cursor_of(buf_bytes(&planner->reply));
	int errnum = (int)(cursor_varint(ret) & 0xfff);
	if (!errnum)
		return NULL;
	struct bytes text = cursor_take(ret, MIN(cursor_left(ret), KIB));
	return tracer_error_create(-errnum, "%.*s", (int)text.size, (const char *)text.data);
}

void planner_sites_put(struct buf *answer, const probe_plan *plan)
{
	buf_put(answer, plan->items, plan->count * sizeof(*plan->items));
}

struct tracer_error *planner_sites_read(struct cursor *answer, probe_plan *ret)
{
	size_t size = cursor_left(answer);
	if (answer->failed || size % sizeof(*ret->items))
		return planner_failure();
	if (!size)
		return NULL;
	if (!vec_ensure(ret, size / sizeof(*ret->items)))
		return tracer_error_nomem();
	cursor_read(answer, size, ret->items);
	return NULL;
}
