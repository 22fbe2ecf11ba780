/*
 * How the writer and its symbol readers, which cannot open files, get them from the collector.
 * A request is one packet: 64 bits of serial number, an enum file_request as a varint, an object's
 * sized identity, and a sized path. A reply is a struct file_reply, with the descriptor.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define FILE_REQUEST_SIZE_LIMIT 12288

/* One for each process that asks. */
enum file_channel {
	FILES_FOR_WRITER,
	FILES_FOR_RULES,
	FILES_FOR_NAMES,
	FILE_CHANNEL_COUNT,
};

static inline const char *file_channel_name(enum file_channel channel)
{
	static const char *const names[] = { "files-writer", "files-rules", "files-names" };
	return names[channel];
}

enum file_request {
	FILE_OBJECT,
	FILE_AT_PATH, /* A debug file, in the file system where the object was found. */
	FILE_KEEP,    /* No reply. The object is still mapped. */
	FILE_SWEEP,   /* No reply. Closes what has not been mapped, kept or asked for lately. */
};

struct file_reply {
	uint64_t serial;
	int64_t error; /* 0 or an errno. */
};

/* The vDSO of a 32-bit process is other code under the same name. */
static inline bool vdso_is_32bit(uint64_t start)
{
	return start <= UINT32_MAX;
}
