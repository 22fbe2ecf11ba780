#include "otlp/spans.h"

#include "analysis/requests/tracker.h"
#include "exports/message.h"
#include "otlp/resources.h"
#include "print/cell.h"
#include "protocols/conversation.h"
#include "text/safe.h"

#define BATCH_SIZE 1024
#define KIND_SERVER 2
#define KIND_CLIENT 3
#define STATUS_ERROR 2
#define FIRST_HTTP_STATUS 100 /* Below it, a status of HTTP/2 is gRPC's. */
#define FIRST_SERVER_ERROR 500

struct packed_span {
	uint32_t resource;
	size_t start, size; /* In `packed`. */
};

struct spans {
	struct resources resources;
	FILE *out;
	bool has_states; /* Else only the queued part of a request's time is known. */
	uint64_t count;
	struct packed_span batch[BATCH_SIZE];
	size_t batched;
	struct buf packed, text, body;
};

static void spans_deinit(struct spans *spans)
{
	resources_deinit(&spans->resources);
	buf_deinit(&spans->packed);
	buf_deinit(&spans->text);
	buf_deinit(&spans->body);
}

static void attribute_put(struct spans *spans, const char *key, Otlp__Value value)
{
	Otlp__Attribute attribute = OTLP__ATTRIBUTE__INIT, *pointer = &attribute;
	attribute.key = (char *)key;
	attribute.value = &value;
	Otlp__Span piece = OTLP__SPAN__INIT;
	message_set_one(piece, attributes, &pointer);
	message_put(&spans->packed, &piece.base);
}

static void text_attribute_put(struct spans *spans, const char *key, const char *text, size_t size)
{
	if (!size)
		return;
	spans->text.size = 0;
	text_put_utf8(&spans->text, (struct bytes){ (const unsigned char *)text, size });
	attribute_put(spans, key, value_of_text((char *)text_string(&spans->text)));
}

static void string_attribute_put(struct spans *spans, const char *key, const char *text)
{
	text_attribute_put(spans, key, text, strlen(text));
}

/* "10.0.0.7", "10.0.0.7:6379", "::1", "[::1]:6379", or a Unix socket's path. */
static void peer_put(struct spans *spans, const struct request_span *request)
{
	const char *peer = reader_string(spans->resources.reader, request->peer);
	bool is_client = request->role == ROLE_CLIENT;
	const char *colon = is_client && !strchr("/@", *peer) ? strrchr(peer, ':') : NULL;
	size_t size = colon ? (size_t)(colon - peer) : strlen(peer);
	size_t brackets = size > 2 && *peer == '[' && peer[size - 1] == ']';
	text_attribute_put(spans, is_client ? "server.address" : "client.address", peer + brackets,
			   size - 2 * brackets);
	if (colon)
		attribute_put(spans, "server.port", value_of_number(strtoul(colon + 1, NULL, 10)));
}

static bool is_http(const struct request_span *request)
{
	return request->protocol == PROTOCOL_HTTP || request->protocol == PROTOCOL_HTTP2;
}

/* The keys are those of OpenTelemetry's semantic conventions. */
static void subject_put(struct spans *spans, const struct request_span *request, const char *name)
{
	static const char *const databases[PROTOCOL_COUNT] = {
		[PROTOCOL_POSTGRES] = "postgresql",
		[PROTOCOL_MYSQL] = "mysql",
		[PROTOCOL_REDIS] = "redis",
	};
	size_t word = strcspn(name, " ");
	const char *rest = name + word + !!name[word];
	if (is_http(request)) {
		text_attribute_put(spans, "http.request.method", name, *rest ? word : 0);
		string_attribute_put(
			spans, request->role == ROLE_SERVER ? "http.route" : "url.template", rest);
	} else if (databases[request->protocol]) {
		string_attribute_put(spans, "db.system.name", databases[request->protocol]);
		string_attribute_put(spans, "db.query.text", name);
	} else if (request->protocol == PROTOCOL_DNS) {
		string_attribute_put(spans, "dns.question.name", rest);
	}
	if (request->status)
		attribute_put(spans,
			      !is_http(request)			    ? "tracer.status"
			      : request->status < FIRST_HTTP_STATUS ? "rpc.grpc.status_code"
								    : "http.response.status_code",
			      value_of_number(request->status));
}

static void times_put(struct spans *spans, const struct request_span *request)
{
	attribute_put(spans, "tracer.queued_ns", value_of_number(request->queued_ns));
	if (spans->has_states) {
		attribute_put(spans, "tracer.running_ns", value_of_number(request->running_ns));
		attribute_put(spans, "tracer.runnable_ns", value_of_number(request->runnable_ns));
		attribute_put(spans, "tracer.blocked_ns", value_of_number(request->blocked_ns));
	}
	if (request->unanswered)
		attribute_put(spans, "tracer.unanswered", value_of_flag(true));
	else if (request->outcome == OUTCOME_UNCERTAIN)
		attribute_put(spans, "tracer.uncertain", value_of_flag(true));
}

/* By OpenTelemetry's conventions, a 4xx is the client's error and not the server's. */
static bool is_failure(const struct request_span *request)
{
	bool clients_fault = is_http(request) && request->outcome == OUTCOME_FAILED &&
			     request->status >= FIRST_HTTP_STATUS &&
			     request->status < FIRST_SERVER_ERROR;
	return request_is_error(request) && !(clients_fault && request->role == ROLE_SERVER);
}

/* hash_number() is one to one, so ids differ as serials do. An id of zeros would be invalid. */
static uint64_t span_id(const struct spans *spans, uint64_t serial)
{
	return hash_number(spans->resources.identity / 2 + serial);
}

static void span_put(struct spans *spans, const struct request_span *request)
{
	const char *name = reader_string(spans->resources.reader, request->name);
	uint64_t own = span_id(spans, request->serial), parent = span_id(spans, request->parent);
	uint64_t trace[] = { spans->resources.identity, request->parent ? parent : own };
	Otlp__Span span = OTLP__SPAN__INIT;
	span.trace_id = (ProtobufCBinaryData){ sizeof(trace), (uint8_t *)trace };
	span.span_id = (ProtobufCBinaryData){ sizeof(own), (uint8_t *)&own };
	if (request->parent)
		span.parent_id = (ProtobufCBinaryData){ sizeof(parent), (uint8_t *)&parent };
	span.name = valid_text(&spans->text, name);
	span.kind = request->role == ROLE_SERVER ? KIND_SERVER : KIND_CLIENT;
	span.start_ns = request->start_ns + spans->resources.clock_offset;
	span.end_ns = request->end_ns + spans->resources.clock_offset;
	Otlp__Status failure = OTLP__STATUS__INIT;
	failure.code = STATUS_ERROR;
	if (request->outcome == OUTCOME_ABORTED)
		failure.message = "closed before the response";
	span.status = is_failure(request) ? &failure : NULL;
	message_put(&spans->packed, &span.base);

	string_attribute_put(spans, "tracer.protocol", protocol_name(request->protocol));
	attribute_put(spans, "thread.id", value_of_number(request->tid));
	subject_put(spans, request, name);
	peer_put(spans, request);
	times_put(spans, request);
}

static int span_compare(const void *left, const void *right)
{
	const struct packed_span *a = left, *b = right;
	return COMPARE(a->resource, b->resource) ?: COMPARE(a->start, b->start);
}

static struct tracer_error *batch_write(struct spans *spans)
{
	if (spans->packed.failed || spans->text.failed)
		return tracer_error_nomem();
	const struct packed_span *batch = spans->batch;
	qsort(spans->batch, spans->batched, sizeof(*batch), span_compare);
	ProtobufCBinaryData items[BATCH_SIZE];
	for (size_t i = 0, count = 0; i < spans->batched; i++) {
		items[count++] =
			(ProtobufCBinaryData){ batch[i].size, spans->packed.data + batch[i].start };
		if (i + 1 < spans->batched && batch[i + 1].resource == batch[i].resource)
			continue;
		resource_put(&spans->body, &spans->resources, batch[i].resource, items, count);
		count = 0;
	}
	spans->batched = spans->packed.size = 0;
	return print_flush(&spans->body, spans->out);
}

static struct tracer_error *request_add(void *arg, const struct request_span *request)
{
	struct spans *spans = arg;
	if (!request_is_selected(spans->resources.reader, request))
		return NULL;
	struct packed_span *span = &spans->batch[spans->batched++];
	*span = (struct packed_span){ resource_id(&spans->resources, request->pid),
				      spans->packed.size };
	if (!span->resource)
		return tracer_error_nomem();
	span_put(spans, request);
	span->size = spans->packed.size - span->start;
	spans->count++;
	return spans->batched == BATCH_SIZE ? batch_write(spans) : NULL;
}

struct tracer_error *otlp_write_spans(struct input *input, FILE *out)
{
	scoped(spans_deinit) struct spans spans = {
		.out = out,
		.has_states = source_was_recorded(input->reader, "sched"),
	};
	TRY(resources_read(&spans.resources, input->reader));
	TRY(requests_walk(input->reader, &(struct request_receiver){ &spans, request_add }));
	if (!spans.count)
		cli_warn("%s has no requests; 'tracectl report info' shows what it has",
			 input->name);
	return batch_write(&spans);
}
