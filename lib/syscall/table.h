/*
 * What is known of each system call. A number says which table it is of: see struct arch.
 * Any thread may call these.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "wire/events/syscall.h"

#define SYSCALL_ARG_LIMIT 6
#define SYSCALL_NAME_SIZE 32

struct arch;

/* How an argument is shown, and what is copied from behind it. */
enum syscall_arg {
	ARG_NONE,
	ARG_INT,
	ARG_UINT,
	ARG_LONG,
	ARG_SIZE,
	ARG_HEX,
	ARG_PTR,
	ARG_FD,
	ARG_DIRFD,
	ARG_MODE,
	ARG_SIGNAL,
	/* Pointers to memory that is recorded. */
	ARG_PATH,
	ARG_STRING,
	ARG_ADDRESS_IN,	 /* The next argument is its size. */
	ARG_ADDRESS_OUT, /* The next argument points to its size. */
	ARG_TIMESPEC,
	ARG_FD_PAIR,
	ARG_WAIT_STATUS,
	ARG_STAT,
	ARG_CLONE_ARGS,
	ARG_EPOLL_EVENT,
	/* Buffers, recorded on request. */
	ARG_DATA_IN,  /* The next argument is its size. */
	ARG_DATA_OUT, /* The result is its size. */
	ARG_IOVEC,
	ARG_MESSAGE,
	/* Constants and flags; see constants.h. */
	ARG_ACCESS,
	ARG_AT_FLAGS,
	ARG_CLOCK,
	ARG_CLONE_FLAGS,
	ARG_DOMAIN,
	ARG_EPOLL_OP,
	ARG_FCNTL,
	ARG_FD_FLAGS,
	ARG_FLOCK,
	ARG_FUTEX_OP,
	ARG_IOCTL,
	ARG_MADVISE,
	ARG_MAP_FLAGS,
	ARG_MREMAP_FLAGS,
	ARG_MSG_FLAGS,
	ARG_MSYNC_FLAGS,
	ARG_OPEN_FLAGS,
	ARG_PROT,
	ARG_PROTOCOL,
	ARG_RENAME_FLAGS,
	ARG_RLIMIT,
	ARG_SHUTDOWN,
	ARG_SIGMASK_HOW,
	ARG_SOCKET_FLAGS,
	ARG_SOCKET_LEVEL,
	ARG_SOCKET_OPTION,
	ARG_SOCKET_TYPE,
	ARG_UNLINK_FLAGS,
	ARG_WAIT_OPTIONS,
	ARG_WHENCE,
	ARG_TYPE_COUNT,
};

enum syscall_trait {
	TRAIT_NEW_FD = 1,  /* The result is a descriptor. */
	TRAIT_ADDRESS = 2, /* The result is an address. */
	TRAIT_READS = 4,   /* The result counts bytes read. */
	TRAIT_WRITES = 8,  /* The result counts bytes written. */
	TRAIT_IDLE = 16,   /* A thread that blocks in it is waiting for work. */
	TRAIT_NETWORK = 32,
	TRAIT_MEMORY = 64,
	TRAIT_PROCESS = 128,
	TRAIT_SIGNAL = 256,
	TRAIT_FUTEX = 512,  /* The first argument is the address of a futex. */
	TRAIT_SLEEP = 1024, /* Its only purpose is to let time pass. */
};

struct syscall_info {
	const char *name;
	int arg_count;
	int path_arg;	/* The index of the first path, or -1. */
	int fd_arg;	/* The index of the first descriptor, or -1. */
	int detail_arg; /* Of the one further string or structure that is recorded, or -1. */
	int data_arg;	/* Of the buffer that is recorded on request, or -1. */
	unsigned traits;
	uint8_t args[SYSCALL_ARG_LIMIT]; /* enum syscall_arg */
};

/* NULL if the number is unknown. */
const struct syscall_info *syscall_info(uint32_t nr);
/* The same, but an unknown call gets no name and six plain arguments. */
const struct syscall_info *syscall_info_or_opaque(uint32_t nr);
/* The architecture whose tables the number lies in, or NULL. */
const struct arch *syscall_arch(uint32_t nr);
/* From a number as BPF has it, which is the running kernel's. */
uint32_t syscall_from_native(uint32_t nr);
/* The call's name, or one like "syscall_999" made in the buffer. */
const char *syscall_name(uint32_t nr, char buffer[static SYSCALL_NAME_SIZE]);
/* The number of the call in that table of this machine's, or -1. */
int syscall_number(const char *name, bool is_32bit);

static inline bool syscall_has(uint32_t nr, unsigned traits)
{
	const struct syscall_info *info = syscall_info(nr);
	return info && (info->traits & traits);
}

/* Whether a result stands for an error, which is then -ret. */
static inline bool syscall_failed(uint64_t ret)
{
	return ret >= (uint64_t)-4095;
}

/* "ENOENT" and its explanation, the kernel's restart codes included. NULL if unknown. */
const char *errno_name(int errnum);
const char *errno_text(int errnum);
