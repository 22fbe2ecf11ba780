/* One message on a SOCK_SEQPACKET socket, with at most one descriptor. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* fd is -1 for none. */
bool packet_send(int socket, const void *data, size_t size, int fd);
/* Gives the size: 0 when the peer has gone, -1 for a failure. *fd is -1 if none came. */
ssize_t packet_receive(int socket, void *data, size_t capacity, int *fd);
/* Whether the socket became readable before this time. */
bool socket_wait(int socket, uint64_t deadline_ns);
