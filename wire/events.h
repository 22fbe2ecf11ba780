/*
 * The table of event kinds, shared by bpf/, daemon/ and lib/. Each row gives EVENT_name and
 * struct event_name, whose fields are all 64 bits wide. Ids and the order of fields reach the disk:
 * never reuse an id, and only append fields. tracer-trace(5) describes every row.
 */
#pragma once

#include <linux/types.h>

#include "wire/events/call.h"
#include "wire/events/heap.h"
#include "wire/events/insn.h"
#include "wire/events/interpreter.h"
#include "wire/events/outside.h"
#include "wire/events/process.h"
#include "wire/events/pt.h"
#include "wire/events/request.h"
#include "wire/events/runtime.h"
#include "wire/events/sample.h"
#include "wire/events/sched.h"
#include "wire/events/syscall.h"
#include "wire/events/system.h"

/* clang-format off */
#define TRACER_EVENTS(X) \
	PROCESS_EVENTS(X) \
	SAMPLE_EVENTS(X) \
	SYSCALL_EVENTS(X) \
	SCHED_EVENTS(X) \
	RUNTIME_EVENTS(X) \
	INTERPRETER_EVENTS(X) \
	REQUEST_EVENTS(X) \
	SYSTEM_EVENTS(X) \
	OUTSIDE_EVENTS(X) \
	CALL_EVENTS(X) \
	HEAP_EVENTS(X) \
	PT_EVENTS(X) \
	INSN_EVENTS(X)
/* clang-format on */

#define EVENT_KIND_LIMIT 128
#define EVENT_FIELD_LIMIT 24

/* What a field means, and so how it is stored. A field that repeats its last value is free. */
enum field_type {
	FIELD_UINT,   /* A small or patternless number. */
	FIELD_INT,    /* The same, signed. */
	FIELD_DELTA,  /* A number close to its last value: a counter or a time. */
	FIELD_ADDR,   /* The same, shown in hexadecimal. */
	FIELD_KEY,    /* A first field that selects which earlier event the others resemble. */
	FIELD_STRING, /* The id of a string. For text with few distinct values. */
	FIELD_STACK,  /* The id of a stack; a stack of one frame names a code or data address. */
	FIELD_TEXT,   /* Text stored in the event; see event_bytes(). */
	FIELD_DATA,   /* The same, binary. */
	FIELD_TYPE_COUNT,
};

#define AS_KIND(id, name, fields) EVENT_##name = (id),
enum event_kind {
	TRACER_EVENTS(AS_KIND)
};
#undef AS_KIND

#define F(type, name) __u64 name;
#define AS_STRUCT(id, name, fields) \
	struct event_##name {       \
		fields              \
	};
TRACER_EVENTS(AS_STRUCT)
#undef AS_STRUCT
#undef F
