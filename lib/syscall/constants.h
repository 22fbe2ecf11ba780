/* The names of the constants and flags that system calls take. */
#pragma once

#include "base/buf.h"
#include "syscall/table.h"

/* These differ between architectures; see open_flags_as_generic in struct arch. */
#define GENERIC_O_DIRECT 040000
#define GENERIC_O_LARGEFILE 0100000
#define GENERIC_O_DIRECTORY 0200000
#define GENERIC_O_NOFOLLOW 0400000
#define GENERIC_O_TMPFILE (020000000 | GENERIC_O_DIRECTORY)

/* Appends the value as in C: "O_RDONLY|O_CLOEXEC". What has no name stays a number. */
void constant_put(struct buf *out, enum syscall_arg type, uint64_t value);

void constant_put_signal(struct buf *out, uint64_t signal);
void constant_put_socket_option(struct buf *out, uint64_t level, uint64_t option);
/* The bits of an epoll event, and the type and permissions of a file. */
void constant_put_epoll_events(struct buf *out, uint64_t events);
void constant_put_file_mode(struct buf *out, uint64_t mode);
