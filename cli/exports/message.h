/*
 * Protocol buffers, a piece at a time. Messages of one type, end to end, read as one whose lists
 * are joined; so a file of any size needs only one element in memory.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/buf.h"

static inline void message_put(struct buf *out, const ProtobufCMessage *message)
{
	if (buf_reserve(out, protobuf_c_message_get_packed_size(message) + 1))
		out->size += protobuf_c_message_pack(message, out->data + out->size);
}

/* Makes `message` hold one element in a repeated field. */
#define message_set_one(message, field, pointer_to_pointer) \
	((message).n_##field = 1, (message).field = (pointer_to_pointer))
/* Sets an optional number. */
#define message_set(message, field, value) ((message).has_##field = true, (message).field = (value))
