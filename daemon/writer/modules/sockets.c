#include "writer/modules/sockets.h"

#include <arpa/inet.h>

#include "text/safe.h"

void socket_facts_init(struct socket_facts *socket, const struct raw_file *file)
{
	*socket = (struct socket_facts){
		.family = file->family,
		.protocol = file->protocol,
		.peer_pid = file->peer_pid,
		.accepted = file->accepted,
		.connected = file->connected,
	};
	if (file->family == AF_UNIX && file->name_size) {
		memcpy(socket->path, file->name, MIN(file->name_size, sizeof(socket->path) - 1));
		socket->path[0] = (char)(socket->path[0] ?: '@');
	} else if (file->family == AF_INET || file->family == AF_INET6) {
		size_t size = file->family == AF_INET ? 4 : 16;
		memcpy(socket->local_address, file->local_address, size);
		memcpy(socket->remote_address, file->remote_address, size);
		socket->local_port = file->local_port;
		socket->remote_port = ntohs(file->remote_port);
	}
	if (file->readdressed && file->connected && (socket->remote_port || socket->path[0]))
		socket->connector_tid = file->header.tid;
}

/* An IPv6 socket has its IPv4 peers in a mapped form. */
static struct bytes address_plain(int family, const uint8_t *address)
{
	static const uint8_t mapped[12] = { [10] = 0xff, 0xff };
	if (family == AF_INET6 && !memcmp(address, mapped, sizeof(mapped)))
		return (struct bytes){ address + sizeof(mapped), 4 };
	return (struct bytes){ address, family == AF_INET6 ? 16 : family == AF_INET ? 4 : 0 };
}

static uint64_t endpoint_hash(int family, const uint8_t *address, unsigned port)
{
	struct bytes plain = address_plain(family, address);
	uint64_t words[2] = { 0 };
	memcpy(words, plain.data, plain.size);
	return hash_number(hash_number(hash_number(words[0]) + words[1]) + port);
}

uint64_t socket_end_hash(const struct socket_facts *socket, bool other_end)
{
	uint64_t local = endpoint_hash(socket->family, socket->local_address, socket->local_port);
	uint64_t remote =
		endpoint_hash(socket->family, socket->remote_address, socket->remote_port);
	return other_end ? hash_number(remote) + local : hash_number(local) + remote;
}

void socket_emit(struct writer *writer, struct socket_facts *socket, uint32_t name)
{
	const struct task *peer = model_task(writer_model(writer), socket->peer_pid);
	const struct task *connector = model_task(writer_model(writer), socket->connector_tid);
	socket->connector_tid = 0;
	size_t address_size = socket->family == AF_INET6 ? 16 : socket->family == AF_INET ? 4 : 0;
	struct encoder *encoder = writer_encoder(writer);
	struct tracer_event event = {
		.time = writer_time(writer),
		.kind = EVENT_socket,
		.cpu = TRACER_NO_CPU,
		.pid = connector ? connector->pid : 0,
		.tid = connector ? connector->tid : 0,
		.heap = (const unsigned char *)socket,
		.socket = {
			.name = name,
			.family = socket->family,
			.protocol = socket->protocol,
			.flags = connector ? SOCKET_CONNECTING : socket->accepted ? SOCKET_ACCEPTED : 0,
			.local_address = address_size
				? field_span(offsetof(struct socket_facts, local_address), address_size)
				: field_span(offsetof(struct socket_facts, path), strlen(socket->path)),
			.local_port = socket->local_port,
			.remote_address =
				field_span(offsetof(struct socket_facts, remote_address), address_size),
			.remote_port = socket->remote_port,
			.peer_pid = peer || !writer_recording(writer)->restricted ? socket->peer_pid : 0,
			.peer_comm = peer ? encoder_string(encoder, bytes_of_string(peer->comm)) : 0,
		},
	};
	/* Not through the model, since the event that uses the name is being built or observed. */
	encoder_add(encoder, &event);
}

void endpoint_put(struct buf *out, int family, const void *address, unsigned port)
{
	char text[INET6_ADDRSTRLEN];
	inet_ntop(family, address, text, sizeof(text));
	if (port)
		buf_printf(out, family == AF_INET6 ? "[%s]:%u" : "%s:%u", text, port);
	else
		text_put(out, text);
}

void socket_peer_put(struct buf *out, const struct socket_facts *socket, bool with_port)
{
	struct bytes address = address_plain(socket->family, socket->remote_address);
	if (!address.size)
		text_put(out, socket->path);
	else if (socket->remote_port)
		endpoint_put(out, address.size == 4 ? AF_INET : AF_INET6, address.data,
			     with_port ? socket->remote_port : 0);
}
