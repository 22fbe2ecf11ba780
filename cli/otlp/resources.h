/* What profiles and spans share: the process that each is of, which OTLP calls a resource. */
#pragma once

#include <jansson.h>

#include "base/intern.h"
#include "otlp.pb-c.h"
#include "reader/reader.h"

/* Starts zeroed. */
struct resources {
	const struct tracer_reader *reader;
	uint64_t clock_offset; /* See wall_clock_offset(). */
	uint64_t identity;     /* A hash of the host and the range, to derive ids from. */
	/* Private. */
	json_t *given;
	struct map processes; /* By pid. */
	struct intern packed;
};

/* Adds the attributes that the environment gives every resource. */
struct tracer_error *resources_read_environment(json_t *object);
/* Makes a pass over the range, and rewinds. */
struct tracer_error *resources_read(struct resources *resources, struct tracer_reader *reader);
void resources_deinit(struct resources *resources);

/* A dense id from 1 for the process as it is now, or with pid 0 the host. 0 without memory. */
uint32_t resource_id(struct resources *resources, uint32_t pid);
/* Appends a request with these packed spans or profiles. Requests end to end read as one. */
void resource_put(struct buf *out, const struct resources *resources, uint32_t id,
		  ProtobufCBinaryData *items, size_t count);

/* Protobuf's strings must be valid UTF-8. The result is in scratch. */
char *valid_text(struct buf *scratch, const char *text);

#define value_of(which, ...) \
	((Otlp__Value){ PROTOBUF_C_MESSAGE_INIT(&otlp__value__descriptor), which, { __VA_ARGS__ } })
#define value_of_text(valid) value_of(OTLP__VALUE__KIND_TEXT, .text = (valid))
#define value_of_number(n) value_of(OTLP__VALUE__KIND_NUMBER, .number = (int64_t)(n))
#define value_of_flag(on) value_of(OTLP__VALUE__KIND_FLAG, .flag = (on))
