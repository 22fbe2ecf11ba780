/* HTTP/1.0 and 1.1, by RFC 9112. */
#include <strings.h>

#include "protocols/http.h"
#include "protocols/line.h"

#define START_LINE_LIMIT 1024
#define HEADER_LIMIT 96
#define LONG_TARGET 256
#define SWITCHING_PROTOCOLS 101
#define REQUEST_TIMEOUT 408 /* Some servers close an idle connection with it. */

enum part {
	START_LINE,
	HEADERS,
	BODY,
	BODY_UNTIL_CLOSE,
	CHUNK_SIZE,
	CHUNK,
	TRAILERS,
};

enum request_type {
	PLAIN,
	HEAD,
	CONNECT,
};

struct http1_side {
	struct line_reader lines;
	enum part part;
	uint64_t left; /* Of the body or the chunk. */
	uint32_t status;
	bool has_length, chunked;
};

static const char *const methods[] = {
	"GET ",	  "POST ",  "PUT ",	  "DELETE ",   "HEAD ",	  "OPTIONS ", "PATCH ",
	"TRACE ", "QUERY ", "CONNECT ",	  "PROPFIND ", "MKCOL ",  "COPY ",    "MOVE ",
	"LOCK ",  "PURGE ", "PROPPATCH ", "UNLOCK ",   "REPORT ", "SEARCH ",
};

static bool method_is_known(struct bytes method)
{
	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (strlen(methods[i]) == method.size + 1 &&
		    !memcmp(methods[i], method.data, method.size))
			return true;
	return false;
}

void http_name_put(struct name *name, struct path_tree *paths, struct bytes method,
		   struct bytes target)
{
	if (!method_is_known(method))
		method = bytes_of_string("OTHER");
	name_put(name, method.data, method.size);
	name_put_string(name, " ");
	http_path_put(name, paths, target);
}

/* Those of Kubernetes, Socket.IO, CouchDB, and SQS. */
static const char *const long_poll_parameters[] = {
	"watch=true",	 "watch=1",	    "transport=polling",
	"feed=longpoll", "feed=continuous", "WaitTimeSeconds=",
};

static bool query_has(struct bytes query, const char *start)
{
	for (; query.size; query = bytes_from(query, bytes_before(query, '&').size + 1))
		if (bytes_start_with(query, start))
			return true;
	return false;
}

unsigned http_request_flags(struct bytes method, struct bytes target)
{
	struct bytes query = bytes_from(target, bytes_before(target, '?').size + 1);
	if (!query.size || !bytes_equal(method, bytes_of_string("GET")))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(long_poll_parameters); i++)
		if (query_has(query, long_poll_parameters[i]))
			return REQUEST_LONG_POLL;
	/* A blocking query of Consul or Nomad. */
	return query_has(query, "index=") && query_has(query, "wait=") ? REQUEST_LONG_POLL : 0;
}

static enum verdict http1_recognise(struct bytes start)
{
	enum verdict method = VERDICT_NO;
	for (size_t i = 0; i < ARRAY_SIZE(methods) && method == VERDICT_NO; i++)
		method = verdict_of_prefix(start, methods[i]);
	if (method != VERDICT_YES)
		return method;
	struct bytes rest = bytes_from(start, bytes_before(start, ' ').size + 1);
	struct bytes target = bytes_before(rest, ' ');
	if (bytes_before(target, '\n').size < target.size)
		return VERDICT_NO;
	/* The end of a long line may not have been copied. */
	if (target.size > LONG_TARGET && target.data[0] == '/')
		return VERDICT_YES;
	return verdict_of_prefix(bytes_from(rest, target.size), " HTTP/1.");
}

static void message_end(struct conversation *conversation, enum side side, struct http1_side *http)
{
	http->part = START_LINE;
	if (side == RESPONSES)
		pending_finish(conversation);
}

static bool request_line_take(struct conversation *conversation, struct bytes line)
{
	struct bytes method = bytes_before(line, ' '), rest = bytes_from(line, method.size + 1);
	struct bytes target = bytes_before(rest, ' ');
	if (!bytes_start_with(bytes_from(rest, target.size), " HTTP/1.") &&
	    (line.size < START_LINE_LIMIT - 1 || !method_is_known(method)))
		return false;
	struct name name;
	name.size = 0;
	http_name_put(&name, conversation->listener->paths, method, target);
	enum request_type type = bytes_start_with(line, "HEAD ")      ? HEAD
				 : bytes_start_with(line, "CONNECT ") ? CONNECT
								      : PLAIN;
	pending_push(
		conversation,
		request_start(conversation, name_bytes(&name), http_request_flags(method, target)),
		type, 0);
	return true;
}

static bool status_line_take(struct conversation *conversation, struct http1_side *http,
			     struct bytes line)
{
	uint64_t status;
	if (!bytes_start_with(line, "HTTP/1.") ||
	    !line_number(bytes_upto(bytes_from(line, strlen("HTTP/1.1 ")), 3), 10, &status))
		return false;
	http->status = (uint32_t)status;
	conversation->sends_unasked |= status == REQUEST_TIMEOUT;
	struct pending *request = pending_oldest(conversation);
	if (request) {
		request->status = http->status;
		request->failed = http_status_is_error(http->status);
	}
	return true;
}

/* Whether the line has that header's name, in lower case and with its colon. */
static bool header_value(struct bytes line, const char *name, struct bytes *ret)
{
	size_t size = strlen(name);
	if (line.size < size || (line.data[0] | 0x20) != name[0] ||
	    strncasecmp((const char *)line.data, name, size) != 0)
		return false;
	while (size < line.size && (line.data[size] == ' ' || line.data[size] == '\t'))
		size++;
	*ret = bytes_from(line, size);
	return true;
}

static void header_take(struct http1_side *http, struct bytes line)
{
	struct bytes value;
	if (header_value(line, "content-length:", &value))
		http->has_length = line_number(value, 10, &http->left);
	else if (header_value(line, "transfer-encoding:", &value))
		http->chunked = !bytes_start_with(value, "identity");
}

static void headers_end(struct conversation *conversation, enum side side, struct http1_side *http)
{
	const struct pending *request = side == RESPONSES ? pending_oldest(conversation) : NULL;
	uint32_t status = side == RESPONSES ? http->status : 0;
	bool bodiless = status == 204 || status == 304 || (request && request->type == HEAD);
	if (status == SWITCHING_PROTOCOLS ||
	    (request && request->type == CONNECT && status / 100 == 2)) {
		message_end(conversation, side, http);
		conversation_abandon(conversation);
	} else if (status / 100 == 1) {
		http->part = START_LINE;
	} else if (!bodiless && http->chunked) {
		http->part = CHUNK_SIZE;
	} else if (!bodiless && http->has_length && http->left) {
		http->part = BODY;
	} else if (!bodiless && !http->has_length && side == RESPONSES) {
		http->part = BODY_UNTIL_CLOSE;
	} else {
		message_end(conversation, side, http);
	}
}

/* False if the line cannot be one of that part. */
static bool line_take(struct conversation *conversation, enum side side, struct http1_side *http,
		      struct bytes line)
{
	switch (http->part) {
	case START_LINE:
		if (!line.size)
			return true;
		http->part = HEADERS;
		http->has_length = http->chunked = false;
		return side == REQUESTS ? request_line_take(conversation, line)
					: status_line_take(conversation, http, line);
	case HEADERS:
		if (line.size)
			header_take(http, line);
		else
			headers_end(conversation, side, http);
		return true;
	case CHUNK_SIZE:
		if (!line_number(line, 16, &http->left))
			return false;
		http->part = http->left ? CHUNK : TRAILERS;
		http->left += strlen("\r\n");
		return true;
	default:
		if (!line.size)
			message_end(conversation, side, http);
		return true;
	}
}

/* Gives how many of the bytes belong to the body or the chunk that is passing. */
static uint64_t body_pass(struct conversation *conversation, enum side side,
			  struct http1_side *http, uint64_t size)
{
	if (http->part == BODY_UNTIL_CLOSE)
		return size;
	if (http->part != BODY && http->part != CHUNK)
		return 0;
	size = MIN(size, http->left);
	http->left -= size;
	if (!http->left && http->part == CHUNK)
		http->part = CHUNK_SIZE;
	else if (!http->left)
		message_end(conversation, side, http);
	return size;
}

static void http1_feed(struct conversation *conversation, enum side side, struct bytes data)
{
	struct http1_side *http = (struct http1_side *)conversation->state + side;
	while (data.size && conversation_follows(conversation, side)) {
		size_t passed = body_pass(conversation, side, http, data.size);
		data = bytes_from(data, passed);
		if (passed)
			continue;
		if (side == REQUESTS && http->part == START_LINE && !http->lines.partial)
			request_mark(conversation);
		struct bytes line;
		size_t limit = http->part == START_LINE ? START_LINE_LIMIT : HEADER_LIMIT;
		if (line_read(&http->lines, &data, limit, &line) &&
		    !line_take(conversation, side, http, line))
			conversation_lose(conversation, side);
	}
}

static bool http1_skip(struct conversation *conversation, enum side side, uint64_t size)
{
	struct http1_side *http = (struct http1_side *)conversation->state + side;
	if (side == REQUESTS && http->part == START_LINE && http->lines.partial)
		request_line_take(conversation, buf_bytes(&http->lines.kept));
	return body_pass(conversation, side, http, size) == size;
}

static void http1_reset(struct conversation *conversation, enum side side)
{
	struct http1_side *http = (struct http1_side *)conversation->state + side;
	line_reader_reset(&http->lines);
	http->part = START_LINE;
}

static bool http1_ends_response(struct bytes tail)
{
	static const char last_chunk[] = "\r\n0\r\n\r\n";
	return bytes_end_with(tail, last_chunk, strlen(last_chunk)) ||
	       bytes_equal(tail, bytes_of_string(&last_chunk[2]));
}

static void http1_shut(struct conversation *conversation, enum request_outcome outcome)
{
	struct http1_side *http = (struct http1_side *)conversation->state + RESPONSES;
	if (http->part == BODY_UNTIL_CLOSE && outcome == OUTCOME_ABORTED)
		message_end(conversation, RESPONSES, http);
}

static void http1_deinit(struct conversation *conversation)
{
	http1_reset(conversation, REQUESTS);
	http1_reset(conversation, RESPONSES);
}

const struct protocol http1_protocol = {
	.id = PROTOCOL_HTTP,
	.state_size = 2 * sizeof(struct http1_side),
	.recognise = http1_recognise,
	.feed = http1_feed,
	.skip = http1_skip,
	.reset = http1_reset,
	.ends_response = http1_ends_response,
	.shut = http1_shut,
	.deinit = http1_deinit,
};
