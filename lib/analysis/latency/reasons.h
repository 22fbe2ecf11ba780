/* The reasons, outside its process, for which a thread can be held up. */
#pragma once

#include "reader/reader.h"

enum reason {
	REASON_NONE,
	REASON_CPU,
	REASON_THROTTLE,
	REASON_DISK_READ,
	REASON_DISK_WRITE,
	REASON_DISK_SYNC,
	REASON_PAGE_FAULT,
	REASON_DISK_OTHER, /* Such as for a directory, in open() or unlink(). */
	REASON_RECLAIM,
	REASON_SWAP,
	REASON_REFAULT,	     /* For a file's page that was evicted while in use. */
	REASON_MEMORY_STALL, /* Any other: above memory.high, or in compaction. */
	REASON_OOM_KILL,
	REASON_FLOCK,
	REASON_POSIX_LOCK,
	REASON_OFD_LOCK,
	REASON_RETRANSMIT,
	REASON_SYN_RETRANSMIT,
	REASON_ACCEPT_QUEUE,
	REASON_COUNT,
};

#define REASON_BIT(reason) (1u << (reason))
#define REASONS_FROM(first, last) (REASON_BIT((last) + 1) - REASON_BIT(first))
#define DISK_REASONS REASONS_FROM(REASON_DISK_READ, REASON_DISK_OTHER)
#define MEMORY_REASONS REASONS_FROM(REASON_RECLAIM, REASON_MEMORY_STALL)
#define FILE_LOCK_REASONS REASONS_FROM(REASON_FLOCK, REASON_OFD_LOCK)

/* The process that had the CPU, or held the lock. */
struct party {
	enum party_type type;
	uint32_t pid;
	uint32_t comm;	/* A string. */
	uint32_t stack; /* Where it let go of the lock. */
};

/* "disk read"; NULL for REASON_NONE. */
const char *reason_name(enum reason reason);

/* From an event's three fields. */
struct party party_of(uint64_t type, uint64_t pid, uint64_t comm);
/* Its name, "[other]", "[idle]" or "[ended]"; NULL if unknown. */
const char *party_name(const struct tracer_reader *reader, const struct party *party,
		       enum reason reason);

/* What is known of how a thread blocked. */
struct blocking {
	bool seen; /* It did so during the recording; if not, only its stack can tell. */
	bool uninterruptible;
	uint32_t waits_for; /* enum waits_for_flag */
};

/* syscall is 1 + the call's number, or 0. The stack may be 0, and the file a string or 0. */
enum reason reason_of_wait(const struct tracer_reader *reader, struct blocking blocking,
			   uint32_t syscall, uint32_t stack, uint32_t file);
/* Whether a wait in this call, just after a failed attempt to lock, is a pause before the next. */
bool syscall_is_pause(uint32_t syscall);
bool syscall_locks_files(uint32_t syscall);
