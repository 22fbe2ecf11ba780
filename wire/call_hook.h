/* What the hook of --call's patches shares with the patcher, the writer and BPF. */
#pragma once

#include "wire/user_ring.h"

/* All that Tracer maps into a program is a memfd with such a name. */
#define OWN_MAPPING_PREFIX "/memfd:tracer-"

/* Recordings that one process's patches can serve at once. */
#define HOOK_SESSION_LIMIT 4
#define HOOK_GREETING_COUNT 4096
/* The hook's state lies this far after its code. Both parts are whole pages on any machine. */
#define HOOK_STATE_OFFSET 65536

#define HOOK_SHARD_COUNT 16
#define HOOK_RING_SHAPE                        \
	{                                      \
		HOOK_SHARD_COUNT, 1 << 20, 128 \
	}

/* A place where a trampoline calls the hook. */
struct hook_site {
	__u64 key;	    /* hook_site_key() */
	__u32 stack_offset; /* From the stack pointer there to the function's return address. */
	__u8 is_entry;
	__u8 listeners; /* A bit for each session. */
	__u16 padding;
};

struct hook_session {
	__u64 id; /* Of the recording. */
	/* Addresses; 0 until the session is first used, and the same from then on. */
	__u64 ring, trap;
};

struct hook_facts {
	__u32 tid_offset; /* From the thread pointer. */
	__u8 breakpoint;  /* What a trap starts with for as long as its recorder lives. */
	__u8 has_quick_clock;
	__u16 padding;
};

struct hook_state {
	struct hook_session sessions[HOOK_SESSION_LIMIT];
	struct hook_facts facts;
	/* The rest is zero in the child of a fork. */
	__u32 process __attribute__((aligned(HOOK_STATE_OFFSET)));
	/* By tid: a hash of the last hello, which is repeated when that changes. */
	__u64 greetings[HOOK_SESSION_LIMIT][HOOK_GREETING_COUNT];
};

/*
 * A hit in the ring. The time is in the processor's ticks. The pid is hook_state.process, and the
 * tid is the one that the C library has; a hello through the trap tells which thread that is.
 */
struct hook_record {
	struct record header;
	__u64 key, sp, return_address;
	__u64 waited; /* Ticks, for room in the ring. */
	union {
		__u64 result;
		__u64 args[6]; /* Only an entry's record has room for these. */
	};
};

#define HOOK_EXIT_SIZE (__builtin_offsetof(struct hook_record, result) + sizeof(__u64))

static inline __u64 hook_mix(__u64 value)
{
	value *= 0x9e3779b97f4a7c15ULL;
	return value ^ value >> 32;
}

/* The argument of a hello. */
static inline __u64 hook_thread(__u32 process, __u32 tid)
{
	return (__u64)process << 32 | tid;
}

/* What such a thread locks a shard with. */
static inline __u32 hook_owner(__u64 thread)
{
	return (__u32)hook_mix(thread) | 1;
}

/* Names the place where a uprobe would be, the same in every process and recording. */
static inline __u64 hook_site_key(__u64 file_key, __u64 offset, int is_entry)
{
	return file_key + 2 * offset + !!is_entry;
}
