/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What to do for each syscall number, which the collector fills in, and the records that result. */
#pragma once

#include "wire/records.h"

#define SYSCALL_RULE_COUNT (2 * SYSCALL_NR_32BIT + 1) /* The last is for every larger number. */
#define SYSCALL_TEXT_LIMIT 4096			      /* Of a path, a detail, or data. */
#define SOCKET_ADDRESS_LIMIT 128
#define FILE_BUCKET_COUNT 16384
#define FILES_PER_BUCKET 3

enum {
	RAW_SYSCALL = RAW_SYSCALL_FIRST,
	/* Like a piece of a stack, it only adds to an event, and is not counted as one if lost. */
	RAW_FILE = RAW_SYSCALL_FIRST - 1,
};

enum rule_flag {
	RULE_RECORD = 1,
	RULE_COPIES = 2, /* It has a path, a detail or data. */
	RULE_EXEC = 4,
	RULE_FUTEX = 8,
	RULE_NEW_FD = 16,
	RULE_CLOSES = 32,      /* Its descriptor must be looked up on entry. */
	RULE_READDRESSES = 64, /* Its socket must be described anew. */
	RULE_SENDS = 128,      /* It may send a packet. */
};

enum copy_method {
	COPY_NOTHING,
	COPY_STRING,
	COPY_INPUT,	 /* detail_size bytes. */
	COPY_OUTPUT,	 /* The same, if the call succeeded. */
	COPY_STATUS,	 /* The same, if its result is positive. */
	COPY_BY_NEXT,	 /* The next argument is the size. */
	COPY_BY_POINTER, /* The next argument points to the size. */
	COPY_BY_RESULT,
	COPY_IOVEC,
	COPY_MESSAGE,
};

/* How a call waits for several descriptors. */
enum poll_method {
	POLL_NONE,
	POLL_ARRAY,
	POLL_SETS,
	POLL_EPOLL,
};

/* Arguments count from 1; 0 means none. */
struct syscall_rule {
	__u8 flags; /* enum rule_flag */
	__u8 fd_arg, path_arg;
	__u8 detail_arg, detail_method, detail_size;
	__u8 data_arg, data_method;
	__u8 poll_method;
	__u8 may_map_code;  /* Its third argument has the PROT_ flags. */
	__u8 never_thinned; /* The writer follows mappings and sockets by it. */
};

struct syscall_options {
	__u32 data_limit;
	__u8 stacks;
};

/* The path, the detail and the data follow. */
struct raw_syscall {
	struct record header;
	__u32 nr;
	__u16 flags, path_size, detail_size, data_size;
	__u64 duration_ns, ret, args[6];
	__u64 file, new_file; /* The ids of earlier raw_file records, or 0. */
	__u64 goroutine;
	char bytes[];
};

enum file_type {
	FILE_PATH, /* The name is its components, last first, each with a NUL. */
	FILE_PIPE,
	FILE_ANONYMOUS,
	FILE_SOCKET, /* The name is the path of a Unix socket. */
};

/* Holds until FILES_PER_BUCKET others have come with the same id % FILE_BUCKET_COUNT. */
struct raw_file {
	struct record header;
	__u64 id, inode;
	__u8 type; /* enum file_type */
	__u8 cut;  /* The first components are missing. */
	__u16 name_size;
	__u16 family, protocol;
	__u16 local_port, remote_port; /* The second in network order. */
	__u8 local_address[16], remote_address[16];
	__u32 peer_pid;		  /* Of a Unix socket. */
	__u8 accepted, connected; /* Where it is known which end this is. */
	__u8 readdressed;	  /* It is described for a call with RULE_READDRESSES. */
	char name[];
};
