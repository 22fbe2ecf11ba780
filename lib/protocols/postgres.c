/*
 * PostgreSQL's frontend/backend protocol, version 3. A request is a simple Query, an Execute, or a
 * Parse that is synchronised without being executed.
 */
#include "protocols/framer.h"
#include "protocols/sql.h"

#define HEADER_SIZE 5
#define MESSAGE_LIMIT (1u << 30)
#define NAMES_SIZE 256 /* Enough for the two names that start a message. */
#define STARTUP_LIMIT 10000
#define PROTOCOL_MAJOR 3
#define SSL_REQUEST 80877103
#define GSS_REQUEST 80877104

enum pending_type {
	ENDS_WHEN_READY, /* At ReadyForQuery. */
	ENDS_WHEN_COMPLETE,
};

struct postgres {
	struct framer framers[2];
	/* By the hash of the name. A portal has the shape of the statement that was bound to it. */
	struct statements statements, portals;
	bool negotiating; /* The next response is the one byte that allows or refuses encryption. */
	/* Of the messages since the last Execute or Sync. */
	bool in_group, has_parsed;
	uint64_t parsed;
	struct transfer group_first;
	bool needs_sync; /* An Execute has been sent since the last Sync. */
};

/* FNV-1a. */
static uint64_t name_hash(struct bytes name)
{
	uint64_t hash = 0xcbf29ce484222325;
	for (size_t i = 0; i < name.size; i++)
		hash = (hash ^ name.data[i]) * 0x100000001b3;
	return hash;
}

static struct bytes string_take(struct bytes *body)
{
	struct bytes string = bytes_before(*body, 0);
	*body = bytes_from(*body, string.size + 1);
	return string;
}

static enum verdict startup_recognise(struct bytes start)
{
	if (big_endian(start, 0, 2) || big_endian(start, 0, 4) > STARTUP_LIMIT)
		return VERDICT_NO;
	if (start.size < 8)
		return VERDICT_MAYBE;
	uint32_t size = big_endian(start, 0, 4), code = big_endian(start, 4, 4);
	bool negotiates = size == 8 && (code == SSL_REQUEST || code == GSS_REQUEST);
	return negotiates || (size > 8 && code >> 8 == PROTOCOL_MAJOR << 8) ? VERDICT_YES
									    : VERDICT_NO;
}

static enum verdict postgres_recognise(struct bytes start)
{
	uint8_t type = start.data[0];
	if (!type)
		return startup_recognise(start);
	if (type != 'Q' && type != 'P' && type != 'B')
		return VERDICT_NO;
	if (start.size <= HEADER_SIZE)
		return big_endian(start, 1, 1) ? VERDICT_NO : VERDICT_MAYBE;
	uint64_t whole = 1 + (uint64_t)big_endian(start, 1, 4);
	if (whole <= HEADER_SIZE || whole >> 24)
		return VERDICT_NO;
	if (type == 'B') {
		/* A Bind has no text to go by, but is followed by a Describe or an Execute. */
		if (start.size < whole + 3)
			return VERDICT_MAYBE;
		uint32_t next = big_endian(start, whole, 3);
		return next == 'D' << 16 || next == 'E' << 16 ? VERDICT_YES : VERDICT_NO;
	}
	struct bytes body = bytes_from(bytes_upto(start, whole), HEADER_SIZE);
	if (type == 'P')
		string_take(&body);
	enum verdict verdict = sql_recognise(body);
	return verdict == VERDICT_MAYBE && start.size >= whole ? VERDICT_NO : verdict;
}

static size_t header_size(struct conversation *conversation, enum side side, uint8_t first)
{
	const struct postgres *postgres = conversation->state;
	if (side == RESPONSES)
		return postgres->negotiating ? 1 : HEADER_SIZE;
	/* The first messages have no type, and their length starts with a zero. */
	return first ? HEADER_SIZE : 8;
}

static struct frame_size message_measure(struct conversation *conversation, enum side side,
					 struct bytes header)
{
	uint8_t type = header.data[0];
	if (header.size == 1)
		return (struct frame_size){ 1, 1 };
	if (header.size > HEADER_SIZE) {
		uint32_t size = big_endian(header, 0, 4);
		return (struct frame_size){ size <= STARTUP_LIMIT ? size : 0, header.size };
	}
	uint32_t size = big_endian(header, 1, 4);
	const char *types = side == REQUESTS ? "BCdcfDEHFpPQSX" : "RK23CdcGHWDIEVvnNAtS1sZT";
	if (size > MESSAGE_LIMIT || !type || !strchr(types, type))
		return (struct frame_size){ 0 };
	size_t wanted = side == RESPONSES	     ? 0
			: type == 'Q' || type == 'P' ? SQL_TEXT_LIMIT
			: strchr("BEC", type)	     ? NAMES_SIZE
						     : 0;
	return (struct frame_size){ 1 + (uint64_t)size, HEADER_SIZE + wanted };
}

static void group_request(struct conversation *conversation, struct postgres *postgres,
			  struct bytes name, enum pending_type type)
{
	conversation->first = postgres->group_first;
	pending_push(conversation, request_start(conversation, name, 0), type, 0);
	postgres->in_group = postgres->has_parsed = false;
	postgres->needs_sync = type == ENDS_WHEN_COMPLETE;
}

static void sync_take(struct conversation *conversation, struct postgres *postgres)
{
	struct name name = { 0 };
	if (postgres->has_parsed && !postgres->needs_sync) {
		struct bytes shape = statements_get(&postgres->statements, postgres->parsed);
		name_put_string(&name, "PREPARE ");
		name_put(&name, shape.data, shape.size);
		group_request(conversation, postgres, name_bytes(&name), ENDS_WHEN_READY);
	} else {
		pending_push(conversation, 0, ENDS_WHEN_READY, 0);
	}
	postgres->in_group = postgres->has_parsed = postgres->needs_sync = false;
}

static void request_take(struct conversation *conversation, struct postgres *postgres, uint8_t type,
			 struct bytes body)
{
	struct name name;
	name.size = 0;
	if (!postgres->in_group)
		postgres->group_first = conversation->first;
	if (type == 'Q') {
		sql_shape_put(&name, string_take(&body), SQL_POSTGRES);
		group_request(conversation, postgres, name_bytes(&name), ENDS_WHEN_READY);
	} else if (type == 'P') {
		postgres->parsed = name_hash(string_take(&body));
		postgres->in_group = postgres->has_parsed = true;
		sql_shape_put(&name, string_take(&body), SQL_POSTGRES);
		statements_put(&postgres->statements, postgres->parsed, name_bytes(&name));
	} else if (type == 'B') {
		uint64_t portal = name_hash(string_take(&body));
		uint64_t statement = name_hash(string_take(&body));
		postgres->in_group = true;
		statements_put(&postgres->portals, portal,
			       statements_get(&postgres->statements, statement));
	} else if (type == 'E') {
		struct bytes shape =
			statements_get(&postgres->portals, name_hash(string_take(&body)));
		group_request(conversation, postgres,
			      shape.size ? shape : bytes_of_string(SQL_UNKNOWN_STATEMENT),
			      ENDS_WHEN_COMPLETE);
	} else if (type == 'C') {
		struct statements *table =
			bytes_start_with(body, "S") ? &postgres->statements : &postgres->portals;
		statements_remove(table, name_hash(bytes_before(bytes_from(body, 1), 0)));
	} else if (type == 'F') {
		group_request(conversation, postgres, bytes_of_string("(function call)"),
			      ENDS_WHEN_READY);
	} else if (type == 'S') {
		sync_take(conversation, postgres);
	}
}

static void response_take(struct conversation *conversation, uint8_t type)
{
	struct pending *oldest = pending_oldest(conversation);
	if (!oldest && type != 'Z')
		return;
	if (type == 'Z') {
		/* After an error, the server passes over everything up to the Sync. */
		while ((oldest = pending_oldest(conversation)) && oldest->type != ENDS_WHEN_READY) {
			oldest->failed = true;
			pending_finish(conversation);
		}
		pending_finish(conversation);
	} else if (type == 'W') {
		/* Replication, which goes on for good. */
		pending_finish(conversation);
	} else if (type == 'E' || type == 'C' || type == 'I' || type == 's') {
		oldest->failed |= type == 'E';
		if (oldest->type == ENDS_WHEN_COMPLETE)
			pending_finish(conversation);
	}
}

static void message_take(struct conversation *conversation, enum side side, struct bytes start,
			 uint64_t whole)
{
	struct postgres *postgres = conversation->state;
	uint8_t type = start.data[0];
	if (side == RESPONSES && postgres->negotiating) {
		postgres->negotiating = false;
		if (type != 'N')
			conversation_abandon(conversation);
	} else if (side == RESPONSES) {
		response_take(conversation, type);
	} else if (type) {
		request_take(conversation, postgres, type, bytes_from(start, HEADER_SIZE));
	} else {
		uint32_t code = big_endian(start, 4, 4);
		postgres->negotiating = code == SSL_REQUEST || code == GSS_REQUEST;
		if (!postgres->negotiating)
			pending_push(conversation, 0, ENDS_WHEN_READY, 0);
	}
}

static const struct framing framing = { header_size, message_measure, message_take };

static void postgres_feed(struct conversation *conversation, enum side side, struct bytes data)
{
	struct postgres *postgres = conversation->state;
	framer_feed(&postgres->framers[side], &framing, conversation, side, data);
}

static bool postgres_skip(struct conversation *conversation, enum side side, uint64_t size)
{
	struct postgres *postgres = conversation->state;
	return framer_skip(&postgres->framers[side], &framing, conversation, side, size);
}

static void postgres_reset(struct conversation *conversation, enum side side)
{
	struct postgres *postgres = conversation->state;
	framer_reset(&postgres->framers[side]);
	if (side == REQUESTS)
		postgres->in_group = postgres->has_parsed = postgres->needs_sync = false;
}

/* ReadyForQuery, but for its last byte. */
static bool postgres_ends_response(struct bytes tail)
{
	return tail.size && bytes_end_with(bytes_upto(tail, tail.size - 1), "Z\0\0\0\5", 5);
}

static void postgres_deinit(struct conversation *conversation)
{
	struct postgres *postgres = conversation->state;
	framer_reset(&postgres->framers[REQUESTS]);
	framer_reset(&postgres->framers[RESPONSES]);
	statements_deinit(&postgres->statements);
	statements_deinit(&postgres->portals);
}

const struct protocol postgres_protocol = {
	.id = PROTOCOL_POSTGRES,
	.state_size = sizeof(struct postgres),
	.recognise = postgres_recognise,
	.feed = postgres_feed,
	.skip = postgres_skip,
	.reset = postgres_reset,
	.ends_response = postgres_ends_response,
	.deinit = postgres_deinit,
};
