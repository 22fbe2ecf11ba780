/*
 * The input of fuzz_events.c: a choice of command, then items that start with a byte. That is one
 * of those below, or a kind; then come flags and cpu (8 bits each), pid and tid (32), the time
 * since the last event (64), and the fields. A number has 64 bits, and anything else is as
 * fuzz_take() reads it. A stack has 16 bits a frame.
 */
#pragma once

#include "format/event.h"
#include "fuzz.h"

enum {
	ITEM_SEGMENT = 0,
	ITEM_INFO = EVENT_KIND_LIMIT, /* A key and a value. */
	ITEM_ATTACHMENT,	      /* A 64-bit key, and bytes. */
};
