#include "writer/modules/requests/flow.h"

#include <netinet/in.h>

#include "base/shortage.h"
#include "writer/modules/files.h"

#define HELD_SIZE_LIMIT (64 * KIB)
#define HELD_TIME_LIMIT (100 * MSEC)
#define QUIET_TIME SEC /* After this, a response that could not be followed counts as whole. */

static uint32_t on_start(void *owner, const struct new_request *request)
{
	struct flow *flow = owner;
	if (!flow->peer.size)
		socket_peer_put(&flow->peer, &flow->socket, request->role == ROLE_CLIENT);
	struct request_place place = { flow->file, buf_bytes(&flow->peer),
				       flow->is_tls ? REQUEST_TLS : 0 };
	if (!place.peer.size)
		place.peer = bytes_of_string("");
	return ledger_start(flow->ledger, request, &place);
}

static void on_end(void *owner, uint32_t request, enum request_outcome outcome, uint32_t status,
		   const struct transfer *last)
{
	ledger_end(((struct flow *)owner)->ledger, request, outcome, status, last);
}

static void on_unfollowed(void *owner, enum unfollowed_reason reason)
{
	struct flow *flow = owner;
	/* Whether the probes see inside it is known only in the end. */
	if (reason == UNFOLLOWED_ENCRYPTED &&
	    recording_flag(writer_recording(flow->ledger->writer), "tls"))
		flow->is_opaque = true;
	else
		ledger_count(flow->ledger, reason);
}

const struct request_listener flow_listener = { on_start, on_end, on_unfollowed };

void flow_set_file(struct flow *flow, uint64_t file)
{
	const struct socket_facts *socket = files_socket(flow->ledger->writer, file);
	if (socket)
		flow->socket = *socket;
	flow->file = file;
}

struct flow *flow_create(struct ledger *ledger, const struct request_listener *listener,
			 const struct raw_piece *first)
{
	struct flow *flow = shortage_if_null(calloc(1, sizeof(*flow)));
	if (!flow)
		return NULL;
	flow->ledger = ledger;
	flow_set_file(flow, first->origin.session ? 0 : first->origin.file);
	flow->is_tls = first->origin.session;
	flow->has_no_peer = !flow->socket.remote_port;
	flow->pieces_missed = first->origin.missed;
	unsigned traits = first->flags & PIECE_DATAGRAM ? CONVERSATION_DATAGRAMS
			  : flow->socket.accepted	? CONVERSATION_ACCEPTED
			  : flow->socket.connected	? CONVERSATION_CONNECTED
							: 0;
	if ((flow->conversation = conversation_create(listener, flow, traits)))
		return flow;
	free(flow);
	return NULL;
}

void flow_destroy(struct flow *flow)
{
	conversation_destroy(flow->conversation);
	buf_deinit(&flow->peer);
	buf_deinit(&flow->held);
	free(flow);
}

/* The other end of the next datagram, on a socket that is not connected. */
static void address_take(struct flow *flow, const struct raw_piece *piece)
{
	union {
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} address = { .v6 = { 0 } };
	memcpy(&address, piece->bytes, MIN(piece->size, sizeof(address)));
	struct socket_facts *socket = &flow->socket;
	socket->family = address.v4.sin_family;
	socket->remote_port = ntohs(address.v4.sin_port);
	if (socket->family == AF_INET6)
		memcpy(socket->remote_address, &address.v6.sin6_addr, sizeof(address.v6.sin6_addr));
	else
		memcpy(socket->remote_address, &address.v4.sin_addr, sizeof(address.v4.sin_addr));
	flow->peer_hash = (uint32_t)socket_end_hash(socket, false);
	flow->peer.size = 0;
}

/* Whether the position is past where the stream is known to be. A FIN takes up one number. */
static bool stream_is_behind(const struct stream *stream, uint32_t position)
{
	return stream->has_position && (int32_t)(position - stream->position) > 1;
}

/* Notes a call's first piece, and gives whether calls before it were missed. */
static bool call_begin(struct flow *flow, struct stream *stream, const struct raw_piece *piece)
{
	const struct piece_origin *origin = &piece->origin;
	bool missed;
	if (piece->flags & PIECE_SEQUENCED) {
		missed = stream_is_behind(stream, origin->position);
		stream->position = origin->position + origin->total;
	} else {
		missed = origin->missed != flow->pieces_missed;
	}
	flow->pieces_missed = origin->missed;
	stream->has_position = piece->flags & PIECE_SEQUENCED;
	return missed;
}

static void piece_feed(struct flow *flow, const struct raw_piece *raw)
{
	const struct record *header = &raw->header;
	bool sent = raw->flags & PIECE_SENT;
	struct stream *stream = &flow->streams[sent ? SENT : RECEIVED];
	struct transfer transfer = {
		.time = header->time,
		.goroutine = raw->origin.goroutine,
		.pid = header->pid,
		.tid = header->tid,
		.cpu = header->cpu,
		.call_us = sent ? raw->origin.delay_us : 0,
		.after_poll = raw->flags & PIECE_AFTER_POLL,
		.queued_us = sent ? 0 : raw->origin.delay_us,
	};
	bool is_torn = raw->offset < stream->offset ||
		       (stream->offset && raw->flags & PIECE_SEQUENCED &&
			raw->origin.position + raw->origin.total != stream->position);
	if (is_torn)
		stream->offset = 0;
	if ((!stream->offset && call_begin(flow, stream, raw)) || is_torn)
		conversation_interrupt(flow->conversation, &transfer);
	struct piece piece = {
		.direction = sent ? SENT : RECEIVED,
		.gap = raw->offset - stream->offset,
		.data = { (const unsigned char *)raw->bytes, raw->size },
		.starts_call = !raw->offset,
		.ends_call = raw->offset + raw->size >= raw->origin.total,
		.peer = flow->peer_hash,
	};
	stream->offset = piece.ends_call ? 0 : raw->offset + raw->size;
	if (!(raw->flags & PIECE_DATAGRAM) || piece.starts_call)
		conversation_feed(flow->conversation, &piece, &transfer);
}

static size_t piece_size(const struct raw_piece *piece)
{
	return ALIGN_UP(sizeof(*piece) + piece->size, sizeof(uint64_t));
}

static void held_release(struct flow *flow)
{
	for (size_t at = 0; at < flow->held.size;) {
		const struct raw_piece *piece = (const void *)(flow->held.data + at);
		piece_feed(flow, piece);
		at += piece_size(piece);
	}
	if (flow->held.data)
		buf_deinit(&flow->held);
}

static uint64_t held_since(const struct flow *flow)
{
	return ((const struct record *)flow->held.data)->time;
}

/* A call is seen as it returns, by when another thread may have read the answer to it. */
static bool piece_is_early(const struct flow *flow, const struct raw_piece *piece)
{
	if (piece->flags & PIECE_EARLY)
		return true;
	const struct stream *sending = &flow->streams[SENT];
	if (piece->flags & PIECE_SEQUENCED && sending->has_position)
		return stream_is_behind(sending, piece->origin.sent_position);
	return conversation_expects_nothing(flow->conversation);
}

static bool piece_hold(struct flow *flow, const struct raw_piece *piece)
{
	struct buf *held = &flow->held;
	if (held->size > HELD_SIZE_LIMIT || !buf_reserve(held, piece_size(piece)))
		return false;
	memcpy(held->data + held->size, piece, sizeof(*piece) + piece->size);
	held->size += piece_size(piece);
	return true;
}

void flow_take(struct flow *flow, const struct raw_piece *piece)
{
	if (piece->flags & PIECE_ADDRESS) {
		if (flow->has_no_peer)
			address_take(flow, piece);
		return;
	}
	bool sent = piece->flags & PIECE_SENT;
	if (!sent && (flow->held.size || piece_is_early(flow, piece)) && piece_hold(flow, piece))
		return;
	uint64_t began = piece->header.time - (piece->origin.delay_us + 1) * USEC;
	if (flow->held.size && (!sent || held_since(flow) < began))
		held_release(flow);
	piece_feed(flow, piece);
	if (!flow->streams[SENT].offset)
		held_release(flow);
}

void flow_conclude(struct flow *flow)
{
	conversation_conclude(flow->conversation);
	if (flow->is_opaque)
		ledger_count(flow->ledger, UNFOLLOWED_ENCRYPTED);
}

void flow_end(struct flow *flow, unsigned ending, uint32_t missed, const struct transfer *transfer)
{
	held_release(flow);
	/* What seems to go unanswered may have had its response among those. */
	if (missed != flow->pieces_missed)
		conversation_doubt(flow->conversation, transfer);
	if (ending & (ENDS_RECEIVING | ENDS_SOCKET))
		conversation_shut(flow->conversation, RECEIVED, transfer);
	if (ending & (ENDS_SENDING | ENDS_SOCKET))
		conversation_shut(flow->conversation, SENT, transfer);
	if (ending & ENDS_SOCKET)
		flow_conclude(flow);
}

bool flow_is_unsettled(const struct flow *flow)
{
	return flow->held.size || conversation_is_unsettled(flow->conversation);
}

bool flow_settle(struct flow *flow, uint64_t now)
{
	if (flow->held.size && held_since(flow) + HELD_TIME_LIMIT < now)
		held_release(flow);
	conversation_settle(flow->conversation, now - MIN(now, QUIET_TIME));
	return flow_is_unsettled(flow);
}
