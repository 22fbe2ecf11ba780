/*
 * What a protocol's parser implements, and what it may call. The parsers are written here because
 * none of the protocols' libraries can join a connection in its middle or step over missing bytes:
 * llhttp, for one, must be handed every byte of a body. HPACK alone is a library's, nghttp2's.
 */
#pragma once

#include "base/buf.h"
#include "base/util.h"
#include "base/vec.h"
#include "protocols/conversation.h"

enum side {
	REQUESTS,
	RESPONSES,
};

enum verdict {
	VERDICT_NO,
	VERDICT_MAYBE, /* More bytes will tell. */
	VERDICT_YES,
};

struct protocol {
	enum request_protocol id;
	size_t state_size; /* Zeroed memory, at conversation->state. */
	bool multiplexed; /* Responses come in any order, and the parser keeps the open requests. */
	/* Responses can look like requests, so the role must agree with how the socket was made. */
	bool symmetric;
	/* Whether a client's message starts here. */
	enum verdict (*recognise)(struct bytes start);
	void (*feed)(struct conversation *conversation, enum side side, struct bytes data);
	/* Steps over bytes that were not copied. False if any of them was needed. */
	bool (*skip)(struct conversation *conversation, enum side side, uint64_t size);
	/* The next byte of that side starts a message. */
	void (*reset)(struct conversation *conversation, enum side side);
	/* Optional: whether these are the last bytes of a response, once its start is lost. */
	bool (*ends_response)(struct bytes tail);
	/* Optional: no responses will be seen to what is open. The queue is emptied afterwards. */
	void (*shut)(struct conversation *conversation, enum request_outcome outcome);
	void (*deinit)(struct conversation *conversation); /* Optional. */
};

extern const struct protocol http1_protocol, http2_protocol, postgres_protocol, mysql_protocol,
	redis_protocol, dns_protocol;
/* A datagram lacks the length that DNS has before each message of a stream. */
enum verdict dns_recognise_datagram(struct bytes message);

/* A message that awaits its response. */
struct pending {
	uint32_t request; /* The listener's number, or 0 for one that is only kept in step with. */
	uint32_t type;	  /* The parser's own, */
	uint32_t key;	  /* and so is this. */
	uint32_t status;
	bool failed;
};

struct conversation {
	const struct request_listener *listener;
	void *owner;
	unsigned traits;
	const struct protocol *protocol; /* NULL until it is recognised. */
	void *state;
	enum request_role role;
	uint32_t peer;		  /* Of the piece that is being fed. */
	struct transfer now;	  /* Of the same. */
	struct transfer first;	  /* Of the first byte of the request that is being read. */
	struct transfer answered; /* Of the last byte of a response. */
	bool lost[2];		  /* By side: where its messages start is unknown. */
	bool has_lost_bytes;	  /* Responses have passed since they were lost. */
	bool abandoned;		  /* It now carries something else. */
	VEC(struct pending) queue;
	size_t queue_head;
	uint32_t paired; /* Requests that have had a response since one last had no request. */
	/* After that, the rounds that must end with an empty queue before pairs are believed. */
	uint32_t rounds_in_doubt;
	bool is_answering;  /* A response has come since the queue was last empty. */
	bool sends_unasked; /* The server may send what answers nothing. */
	/* Before the protocol is known. */
	struct buf opening;
	enum direction opening_direction;
	bool spoke[2], encrypted;
};

/* The request's first byte is among those being fed. */
static inline void request_mark(struct conversation *conversation)
{
	conversation->first = conversation->now;
}

/* Tells the listener of a request, and gives its number. */
uint32_t request_start(struct conversation *conversation, struct bytes name, unsigned flags);
/* Accepts 0. */
void request_end(struct conversation *conversation, uint32_t request, enum request_outcome outcome,
		 uint32_t status);

/* The queue, for protocols that answer in order. */
void pending_push(struct conversation *conversation, uint32_t request, uint32_t type, uint32_t key);
/* Ends the oldest, which must exist. */
void pending_pop(struct conversation *conversation, enum request_outcome outcome,
		 const struct transfer *last);
/*
 * A response is whole: ends the oldest with its status. If there is none, the connection was joined
 * with requests in flight, and those paired since are counted as mispaired. More may be in flight,
 * so the next ones end as uncertain, until the client is seen to await all that it has asked.
 */
void pending_finish(struct conversation *conversation);

static inline size_t pending_count(const struct conversation *conversation)
{
	return conversation->queue.count - conversation->queue_head;
}

static inline struct pending *pending_oldest(const struct conversation *conversation)
{
	return pending_count(conversation) ? conversation->queue.items + conversation->queue_head
					   : NULL;
}

/* The side makes no sense. It gets no more bytes until a request is recognised. */
void conversation_lose(struct conversation *conversation, enum side side);
/* The connection has changed to TLS, or to a protocol that may be recognised in its turn. */
void conversation_abandon(struct conversation *conversation);

static inline bool conversation_follows(const struct conversation *conversation, enum side side)
{
	return !conversation->lost[side] && !conversation->abandoned;
}

static inline struct bytes bytes_from(struct bytes bytes, size_t offset)
{
	offset = MIN(offset, bytes.size);
	return (struct bytes){ offset ? bytes.data + offset : bytes.data, bytes.size - offset };
}

static inline struct bytes bytes_upto(struct bytes bytes, size_t size)
{
	return (struct bytes){ bytes.data, MIN(size, bytes.size) };
}

/* The bytes before the first `stop`, or all of them. */
static inline struct bytes bytes_before(struct bytes bytes, int stop)
{
	const unsigned char *at = bytes.size ? memchr(bytes.data, stop, bytes.size) : NULL;
	return at ? bytes_upto(bytes, (size_t)(at - bytes.data)) : bytes;
}

static inline bool bytes_start_with(struct bytes bytes, const char *text)
{
	return bytes_equal(bytes_upto(bytes, strlen(text)), bytes_of_string(text));
}

static inline bool bytes_end_with(struct bytes bytes, const void *end, size_t size)
{
	return bytes.size >= size && !memcmp(bytes.data + bytes.size - size, end, size);
}

/* YES if the bytes start with the text, MAYBE if they are the start of it. */
static inline enum verdict verdict_of_prefix(struct bytes bytes, const char *text)
{
	size_t size = strlen(text);
	if (memcmp(bytes.data, text, MIN(size, bytes.size)) != 0)
		return VERDICT_NO;
	return bytes.size < size ? VERDICT_MAYBE : VERDICT_YES;
}

/* The number in `size` bytes at the offset, most significant first; 0 if they are not all there. */
static inline uint32_t big_endian(struct bytes bytes, size_t offset, size_t size)
{
	uint32_t number = 0;
	for (size_t i = 0; offset + size <= bytes.size && i < size; i++)
		number = number << 8 | bytes.data[offset + i];
	return number;
}

static inline uint32_t little_endian(struct bytes bytes, size_t offset, size_t size)
{
	uint32_t number = 0;
	for (size_t i = size; offset + size <= bytes.size && i--;)
		number = number << 8 | bytes.data[offset + i];
	return number;
}
