/* What is known of a socket beyond its name. */
#pragma once

#include "wire/syscall_rules.h"
#include "writer/writer.h"

#define SOCKET_PATH_SIZE 110

struct socket_facts {
	uint16_t family, protocol;
	uint16_t local_port, remote_port;
	uint8_t local_address[16], remote_address[16];
	uint32_t peer_pid;
	uint32_t connector_tid; /* From its connect until its first socket event. */
	bool accepted, connected;
	char path[SOCKET_PATH_SIZE]; /* A Unix socket's, with @ for an abstract one's NUL. */
};

void socket_facts_init(struct socket_facts *socket, const struct raw_file *file);
/* Equal for a TCP socket's own end and for its peer's other end. */
uint64_t socket_end_hash(const struct socket_facts *socket, bool other_end);
/* Adds the socket event. name is a string of this segment. */
void socket_emit(struct writer *writer, struct socket_facts *socket, uint32_t name);

/* Appends "10.0.0.7:80" or "[::1]:80", or the address alone if port is 0. */
void endpoint_put(struct buf *out, int family, const void *address, unsigned port);
/* Appends the other end. A client's port says nothing, and is left out. */
void socket_peer_put(struct buf *out, const struct socket_facts *socket, bool with_port);
