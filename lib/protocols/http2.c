/* HTTP/2, by RFC 9113, and gRPC on top of it. A request is a stream that the client opens. */
#include "base/map.h"
#include "protocols/framer.h"
#include "protocols/hpack.h"
#include "protocols/http.h"

#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
#define HEADER_SIZE 9
#define STREAM_MASK 0x7fffffff
#define USUAL_FRAME_LIMIT 16384
#define BLOCK_LIMIT 65536
#define PRIORITY_SIZE 5
#define OPEN_LIMIT 4096
#define EARLY_END_LIMIT 16
#define UNKNOWN_NAME "(named before the attach)"

enum frame_type {
	FRAME_DATA,
	FRAME_HEADERS,
	FRAME_PRIORITY,
	FRAME_RST_STREAM,
	FRAME_SETTINGS,
	FRAME_PUSH_PROMISE,
	FRAME_PING,
	FRAME_GOAWAY,
	FRAME_WINDOW_UPDATE,
	FRAME_CONTINUATION,
	FRAME_TYPE_LIMIT = 0x20, /* There are a few extensions. */
};

enum frame_flag {
	END_STREAM = 0x01,
	END_HEADERS = 0x04,
	PADDED = 0x08,
	HAS_PRIORITY = 0x20,
};

struct http2_side {
	struct framer framer;
	struct hpack hpack;
	/* Of the header block that is passing. */
	struct header_block block;
	bool ends_stream, is_promise, is_spoilt;
};

struct http2 {
	struct http2_side sides[2];
	struct map open; /* By stream: the status so far << 32 | the request. */
	uint32_t last_stream;
	/* A response can be seen before the thread that sent its request has returned. */
	struct early_end {
		uint32_t stream, status;
		enum request_outcome outcome;
	} early_ends[EARLY_END_LIMIT];
};

/* A frame that a client may send at the start of a call, and that has little room for chance. */
static bool frame_is_plausible(struct bytes header)
{
	uint32_t size = big_endian(header, 0, 3), stream = big_endian(header, 5, 4);
	uint8_t type = header.data[3], flags = header.data[4];
	if (type == FRAME_HEADERS)
		return size && size <= USUAL_FRAME_LIMIT && stream & 1 && stream <= STREAM_MASK &&
		       !(flags & ~(END_STREAM | END_HEADERS | PADDED | HAS_PRIORITY));
	if (type == FRAME_PING)
		return size == 8 && !stream && flags <= 1;
	return (type == FRAME_WINDOW_UPDATE || type == FRAME_RST_STREAM) && size == 4 && !flags;
}

static enum verdict http2_recognise(struct bytes start)
{
	if (start.data[0])
		return verdict_of_prefix(start, PREFACE);
	for (; start.size >= HEADER_SIZE;
	     start = bytes_from(start, HEADER_SIZE + big_endian(start, 0, 3))) {
		if (!frame_is_plausible(start))
			return VERDICT_NO;
		if (start.data[3] != FRAME_HEADERS)
			continue;
		size_t block = HEADER_SIZE + (start.data[4] & PADDED ? 1 : 0) +
			       (start.data[4] & HAS_PRIORITY ? PRIORITY_SIZE : 0);
		return start.size > block ? VERDICT_YES : VERDICT_MAYBE;
	}
	return VERDICT_MAYBE;
}

static void open_requests_end(struct conversation *conversation, enum request_outcome outcome)
{
	struct http2 *http = conversation->state;
	map_for_each(&http->open, entry)
		request_end(conversation, (uint32_t)entry->value, outcome,
			    (uint32_t)(entry->value >> 32));
	map_deinit(&http->open);
}

static struct early_end *early_end_of(struct http2 *http, uint32_t stream)
{
	return &http->early_ends[stream / 2 % EARLY_END_LIMIT];
}

static void stream_open(struct conversation *conversation, uint32_t stream,
			const struct header_block *block)
{
	struct http2 *http = conversation->state;
	/* Otherwise these are a request's trailers. */
	if (stream <= http->last_stream)
		return;
	http->last_stream = stream;
	struct name name;
	name.size = 0;
	struct bytes method = { block->method, block->method_size };
	struct bytes path = { block->path, block->path_size };
	if (method.size && path.size) {
		http_name_put(&name, conversation->listener->paths, method, path);
	} else {
		name_put_string(&name, UNKNOWN_NAME);
		conversation->listener->unfollowed(conversation->owner, UNFOLLOWED_HPACK);
	}
	const struct early_end *early = early_end_of(http, stream);
	if (early->stream == stream) {
		request_end(conversation, request_start(conversation, name_bytes(&name), 0),
			    early->outcome, early->status);
		return;
	}
	if (http->open.count >= OPEN_LIMIT)
		open_requests_end(conversation, OUTCOME_UNCERTAIN);
	struct map_entry *entry = map_insert(&http->open, stream);
	if (entry)
		entry->value = request_start(conversation, name_bytes(&name),
					     http_request_flags(method, path));
}

static void stream_close(struct conversation *conversation, uint32_t stream, bool was_reset,
			 uint32_t grpc_status)
{
	struct http2 *http = conversation->state;
	const struct map_entry *entry = map_find(&http->open, stream);
	uint32_t status =
		entry ? (uint32_t)(entry->value >> 32) : http->sides[RESPONSES].block.status;
	enum request_outcome outcome = was_reset ? OUTCOME_ABORTED
				       : grpc_status || http_status_is_error(status)
					       ? OUTCOME_FAILED
					       : OUTCOME_ANSWERED;
	if (entry)
		request_end(conversation, (uint32_t)entry->value, outcome, grpc_status ?: status);
	else if (stream > http->last_stream)
		*early_end_of(http, stream) =
			(struct early_end){ stream, grpc_status ?: status, outcome };
	map_remove(&http->open, stream);
}

static void block_end(struct conversation *conversation, enum side side, uint32_t stream)
{
	struct http2 *http = conversation->state;
	const struct http2_side *half = &http->sides[side];
	if (side == REQUESTS) {
		stream_open(conversation, stream, &half->block);
		return;
	}
	struct map_entry *entry = half->is_promise ? NULL : map_find(&http->open, stream);
	if (entry && half->block.status)
		entry->value = (uint64_t)half->block.status << 32 | (uint32_t)entry->value;
	if (!half->is_promise && half->ends_stream)
		stream_close(conversation, stream, false, half->block.grpc_status);
}

/* Starts a block, and gives its first fragment. */
static struct bytes block_start(struct http2_side *half, uint8_t type, uint8_t flags,
				struct bytes body)
{
	half->block.method_size = half->block.path_size = 0;
	half->block.status = half->block.grpc_status = 0;
	half->is_promise = type == FRAME_PUSH_PROMISE;
	half->ends_stream = flags & END_STREAM;
	half->is_spoilt = false;
	if (flags & PADDED) {
		size_t padding = big_endian(body, 0, 1);
		body = bytes_from(body, 1);
		body.size -= MIN(padding, body.size);
	}
	return bytes_from(body, half->is_promise ? 4 : flags & HAS_PRIORITY ? PRIORITY_SIZE : 0);
}

static bool has_headers(uint8_t type)
{
	return type == FRAME_HEADERS || type == FRAME_PUSH_PROMISE || type == FRAME_CONTINUATION;
}

static void frame_take(struct conversation *conversation, enum side side, struct bytes start,
		       uint64_t whole)
{
	struct http2_side *half = &((struct http2 *)conversation->state)->sides[side];
	uint8_t type = start.data[3], flags = start.data[4];
	uint32_t stream = big_endian(start, 5, 4) & STREAM_MASK;
	if (type == FRAME_RST_STREAM)
		stream_close(conversation, stream, true, 0);
	if (type == FRAME_DATA && side == RESPONSES && flags & END_STREAM)
		stream_close(conversation, stream, false, 0);
	if (!has_headers(type))
		return;
	struct bytes fragment = bytes_from(start, HEADER_SIZE);
	if (type != FRAME_CONTINUATION)
		fragment = block_start(half, type, flags, fragment);
	bool is_whole = start.size == whole;
	if (!half->is_spoilt)
		half->is_spoilt = !hpack_read(&half->hpack, fragment,
					      is_whole && flags & END_HEADERS, &half->block) ||
				  !is_whole;
	if (half->is_spoilt)
		hpack_reset(&half->hpack);
	if (flags & END_HEADERS)
		block_end(conversation, side, stream);
}

static size_t header_size(struct conversation *conversation, enum side side, uint8_t first)
{
	return HEADER_SIZE;
}

static struct frame_size frame_measure(struct conversation *conversation, enum side side,
				       struct bytes header)
{
	if (!memcmp(header.data, PREFACE, HEADER_SIZE))
		return (struct frame_size){ strlen(PREFACE), HEADER_SIZE };
	if (header.data[3] >= FRAME_TYPE_LIMIT)
		return (struct frame_size){ 0 };
	return (struct frame_size){ HEADER_SIZE + big_endian(header, 0, 3),
				    HEADER_SIZE + (has_headers(header.data[3]) ? BLOCK_LIMIT : 0) };
}

static const struct framing framing = { header_size, frame_measure, frame_take };

static void http2_feed(struct conversation *conversation, enum side side, struct bytes data)
{
	struct http2 *http = conversation->state;
	framer_feed(&http->sides[side].framer, &framing, conversation, side, data);
}

static bool http2_skip(struct conversation *conversation, enum side side, uint64_t size)
{
	struct http2 *http = conversation->state;
	return framer_skip(&http->sides[side].framer, &framing, conversation, side, size);
}

static void side_forget(struct http2_side *half)
{
	framer_reset(&half->framer);
	hpack_reset(&half->hpack);
	half->is_spoilt = true;
}

static void http2_reset(struct conversation *conversation, enum side side)
{
	side_forget(&((struct http2 *)conversation->state)->sides[side]);
}

static void http2_deinit(struct conversation *conversation)
{
	struct http2 *http = conversation->state;
	side_forget(&http->sides[REQUESTS]);
	side_forget(&http->sides[RESPONSES]);
	map_deinit(&http->open);
}

const struct protocol http2_protocol = {
	.id = PROTOCOL_HTTP2,
	.state_size = sizeof(struct http2),
	.multiplexed = true,
	.symmetric = true,
	.recognise = http2_recognise,
	.feed = http2_feed,
	.skip = http2_skip,
	.reset = http2_reset,
	.shut = open_requests_end,
	.deinit = http2_deinit,
};
