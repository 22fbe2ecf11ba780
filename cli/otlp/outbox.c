#include "otlp/outbox.h"

#include <poll.h>
#include <zlib.h>

#include "base/util.h"

#define BYTES_LIMIT (32 * MIB)
#define FIRST_DELAY (250 * MSEC)
#define LONGEST_DELAY (30 * SEC)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8

static struct tracer_error *gzip(struct bytes from, struct buf *out)
{
	z_stream stream = { .next_in = (Bytef *)from.data, .avail_in = (uInt)from.size };
	if (from.size > INT32_MAX)
		return tracer_error_create(-EFBIG, "the profile is too large");
	if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return tracer_error_nomem();
	scoped(buf_deinit) struct buf room = { 0 };
	stream.avail_out = (uInt)deflateBound(&stream, from.size);
	stream.next_out = buf_reserve(&room, stream.avail_out) ? room.data : NULL;
	bool done = deflate(&stream, Z_FINISH) == Z_STREAM_END;
	if (done)
		buf_put(out, room.data, stream.total_out);
	deflateEnd(&stream);
	return done && !out->failed ? NULL : tracer_error_nomem();
}

static void body_remove(struct outbox *outbox, size_t index)
{
	struct buf *body = &outbox->bodies.items[index];
	outbox->bytes -= body->size;
	buf_deinit(body);
	memmove(body, body + 1, (--outbox->bodies.count - index) * sizeof(*body));
}

void outbox_note_problem(struct outbox *outbox, const char *problem)
{
	bytes_to_string(bytes_of_string(problem), outbox->problem, sizeof(outbox->problem));
}

struct tracer_error *outbox_add(struct outbox *outbox, struct bytes body)
{
	scoped(buf_deinit) struct buf packed = { 0 };
	TRY(gzip(body, &packed));
	if (!vec_push(&outbox->bodies, packed))
		return tracer_error_nomem();
	outbox->bytes += packed.size;
	packed = (struct buf){ 0 };
	size_t oldest = outbox->posting;
	while (outbox->bodies.count > oldest &&
	       (outbox->bodies.count - oldest > outbox->limit || outbox->bytes > BYTES_LIMIT)) {
		body_remove(outbox, oldest);
		outbox->dropped++;
		if (!*outbox->problem)
			outbox_note_problem(outbox, "the endpoint is too slow for the queue");
	}
	return NULL;
}

/* Starts a post or goes on with it. There must be a body. */
static enum verdict post_advance(struct outbox *outbox, int fd)
{
	if (!outbox->posting)
		endpoint_post(outbox->endpoint, buf_bytes(&outbox->bodies.items[0]));
	struct answer answer = endpoint_advance(outbox->endpoint, fd);
	outbox->posting = answer.verdict == VERDICT_PENDING;
	if (outbox->posting)
		return answer.verdict;
	outbox_note_problem(outbox, answer.problem);
	if (answer.verdict == VERDICT_RETRY) {
		outbox->delay_ns = MIN(MAX(2 * outbox->delay_ns, FIRST_DELAY), LONGEST_DELAY);
		outbox->retry_time = now_ns() + MAX(outbox->delay_ns, answer.retry_after_ns);
		return answer.verdict;
	}
	outbox->delay_ns = 0;
	outbox->sent += answer.verdict == VERDICT_ACCEPTED;
	outbox->dropped += answer.verdict == VERDICT_REFUSED;
	body_remove(outbox, 0);
	return answer.verdict;
}

bool outbox_run(struct outbox *outbox, int fd)
{
	struct pollfd readable = { .fd = fd, .events = POLLIN };
	for (;;) {
		uint64_t pause = outbox->retry_time - MIN(outbox->retry_time, now_ns());
		bool is_due = outbox->bodies.count && !pause;
		if (is_due && post_advance(outbox, fd) != VERDICT_PENDING)
			return false;
		if (poll(&readable, 1, is_due ? 0 : pause ? (int)(pause / MSEC) + 1 : -1) > 0)
			return true;
	}
}

void outbox_finish(struct outbox *outbox, uint64_t deadline)
{
	enum verdict verdict = VERDICT_PENDING;
	while (outbox->bodies.count && verdict != VERDICT_RETRY && now_ns() < deadline)
		verdict = post_advance(outbox, -1);
	if (outbox->bodies.count && verdict != VERDICT_RETRY)
		outbox_note_problem(outbox, "the endpoint was too slow at the recording's end");
	outbox->dropped += outbox->bodies.count;
}
