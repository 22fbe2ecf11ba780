/* Kinds 76-83: requests that the targets served or made, and the sockets that carried them. */
#pragma once

/* clang-format off */
#define REQUEST_EVENTS(X) \
	/* The thread has read (as a server) or sent (as a client) enough of a request to name it. */ \
	/* The request is open until a request_end with its id, which another may then take. One */ \
	/* that is never answered has no request_end. Checkpoints restate those that are open. */ \
	X(76, request_start, F(UINT, id) F(STRING, name) \
			     /* The name of an earlier socket event, and the other end as text. */ \
			     F(STRING, socket) F(STRING, peer) \
			     /* How long ago its first byte was read or sent, and how long that */ \
			     /* byte had lain in a server's socket before. */ \
			     F(UINT, elapsed_us) F(UINT, queued_us) \
			     /* goroutine is 0 outside Go. */ \
			     F(UINT, goroutine) F(UINT, protocol) F(UINT, role) F(UINT, flags)) \
	/* The thread, which may be another, sent or read the response's last byte ago_us before. */ \
	/* queued_us is how long that byte had lain in a client's socket. */ \
	X(77, request_end, F(UINT, id) F(UINT, outcome) F(UINT, status) F(UINT, queued_us) \
			   F(UINT, ago_us)) \
	/* Comes before a segment's first use of name, as the file of a syscall or wait or the */ \
	/* socket of a request, and again when the peer's process becomes known. The addresses are */ \
	/* in network order; a Unix socket has its path as the local one. */ \
	X(78, socket, F(STRING, name) F(UINT, family) F(UINT, protocol) F(UINT, flags) \
		      F(DATA, local_address) F(DELTA, local_port) \
		      F(DATA, remote_address) F(DELTA, remote_port) \
		      /* The process at the other end, if it is on this machine and may be known. */ \
		      F(UINT, peer_pid) F(STRING, peer_comm)) \
	/* Traffic whose requests are missing or incomplete; reason says what count counts. */ \
	X(79, unfollowed, F(UINT, reason) F(UINT, count))
/* clang-format on */

/* Ids are below this, and small: a freed one is used before a new one. */
#define REQUEST_ID_LIMIT 65536

enum request_protocol {
	PROTOCOL_HTTP,
	PROTOCOL_HTTP2, /* With gRPC. */
	PROTOCOL_POSTGRES,
	PROTOCOL_MYSQL,
	PROTOCOL_REDIS,
	PROTOCOL_DNS,
	PROTOCOL_COUNT,
};

enum request_role {
	ROLE_SERVER, /* The process owes the response. */
	ROLE_CLIENT, /* It awaits it. */
	ROLE_COUNT,
};

enum request_flag {
	/* It asks to wait until there is news, as Redis's BLPOP does: a long one is not slow. */
	REQUEST_LONG_POLL = 1,
	REQUEST_TLS = 2,
	/* The thread has polled since it last read a socket, so it may have turned to other work.
	 */
	REQUEST_AFTER_POLL = 4,
};

/* status is HTTP's, gRPC's, DNS's or MySQL's own number, or 0. */
enum request_outcome {
	OUTCOME_ANSWERED,
	OUTCOME_FAILED,	   /* The response is an error. */
	OUTCOME_ABORTED,   /* The connection or the stream was closed first. */
	OUTCOME_UNCERTAIN, /* Its response was lost among others, and it ends with their last. */
};

enum socket_flag {
	SOCKET_ACCEPTED = 1,   /* It is the server's end. */
	SOCKET_CONNECTING = 2, /* The event's thread has just called connect. */
};

enum unfollowed_reason {
	UNFOLLOWED_ENCRYPTED, /* Connections that speak TLS. */
	UNFOLLOWED_PROTOCOL,  /* Connections on which no request was recognised. */
	UNFOLLOWED_IO_URING,  /* Calls of io_uring_enter. */
	UNFOLLOWED_HPACK,     /* Requests whose name was in a table filled before the attach. */
	UNFOLLOWED_GAP,	      /* Times that bytes which were needed had not been copied. */
	UNFOLLOWED_NAMES,     /* Requests that found the table of names full. */
	UNFOLLOWED_OPEN,      /* Requests that found too many others open. */
	UNFOLLOWED_32BIT,     /* Calls of 32-bit programs on sockets. */
	UNFOLLOWED_PIPELINE,  /* Requests that may have been given an earlier one's response. */
	UNFOLLOWED_REASON_COUNT,
};
