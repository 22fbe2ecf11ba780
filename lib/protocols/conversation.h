/*
 * Finds the requests in the bytes that one end of a connection sent and received. It recognises the
 * protocol and the role by itself, at any request, and copes with stretches of which only the size
 * is known. Nothing of a payload comes out but a name from which the data has been removed.
 */
#pragma once

#include "base/bytes.h"
#include "wire/events/request.h"

#define REQUEST_NAME_LIMIT 200

enum direction {
	RECEIVED,
	SENT,
};

/* When and by whom some bytes were moved. It is only handed back to the listener. */
struct transfer {
	uint64_t time;
	uint64_t goroutine;
	uint32_t pid, tid, cpu;
	uint32_t call_us;   /* How long the call that sent them took. */
	uint32_t queued_us; /* How long they had lain in the socket when they were received. */
	bool after_poll;
};

struct new_request {
	enum request_protocol protocol;
	enum request_role role;
	unsigned flags; /* enum request_flag */
	struct bytes name;
	const struct transfer *first, *last; /* Of its first byte, and of the last so far. */
};

struct path_tree;

/* Each function gets the owner of the conversation. */
struct request_listener {
	/* Gives a number for end(), or 0 to hear no more of this request. */
	uint32_t (*start)(void *owner, const struct new_request *request);
	void (*end)(void *owner, uint32_t request, enum request_outcome outcome, uint32_t status,
		    const struct transfer *last);
	void (*unfollowed)(void *owner, enum unfollowed_reason reason);
	struct path_tree *paths; /* See http_path.h. */
};

enum conversation_trait {
	CONVERSATION_ACCEPTED = 1,  /* This end is known to have come from accept(), */
	CONVERSATION_CONNECTED = 2, /* or from connect(). */
	CONVERSATION_DATAGRAMS = 4, /* Each piece is one whole message. */
};

struct conversation;

/* Borrows the listener. NULL when memory runs out. */
struct conversation *conversation_create(const struct request_listener *listener, void *owner,
					 unsigned traits);
/* Requests that are open get no end. Accepts NULL. */
void conversation_destroy(struct conversation *conversation);

struct piece {
	enum direction direction;
	uint64_t gap; /* Bytes before `data` that were not copied. */
	struct bytes data;
	bool starts_call, ends_call;
	uint32_t peer; /* Tells apart the other ends of a datagram socket. */
};

void conversation_feed(struct conversation *conversation, const struct piece *piece,
		       const struct transfer *transfer);
/* Ends what is open as uncertain. */
void conversation_doubt(struct conversation *conversation, const struct transfer *transfer);
/* The same when whole calls were missed, so that where messages start is lost too. */
void conversation_interrupt(struct conversation *conversation, const struct transfer *transfer);
/* Nothing more will pass in that direction. */
void conversation_shut(struct conversation *conversation, enum direction direction,
		       const struct transfer *transfer);
/* Ends the requests whose response has probably been whole since before that time. */
void conversation_settle(struct conversation *conversation, uint64_t quiet_since);
/* Whether conversation_settle() could have anything to do. */
bool conversation_is_unsettled(const struct conversation *conversation);
/* Whether it is a client's, and has sent nothing that awaits a response. */
bool conversation_expects_nothing(const struct conversation *conversation);
/* Counts a connection on which nothing was recognised. Call it when no more bytes will come. */
void conversation_conclude(struct conversation *conversation);

const char *protocol_name(uint64_t protocol);
