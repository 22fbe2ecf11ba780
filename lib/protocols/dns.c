/* DNS, by RFC 1035, in datagrams and on streams. A request's name is its question. */
#include "base/map.h"
#include "protocols/framer.h"
#include "protocols/name.h"

#define HEADER_SIZE 12
#define LENGTH_SIZE 2
#define QUESTION_LIMIT 260
#define LABEL_LIMIT 63
#define FLAG_RESPONSE 0x8000
#define OPCODE_AND_RCODE 0x780f
#define RCODE_MASK 0xf
#define CLASS_INTERNET 1
#define OPEN_LIMIT 1024

struct dns {
	struct framer framers[2];
	struct map open; /* Requests, by their peer and id. */
};

static const char *const type_names[] = {
	[1] = "A",     [2] = "NS",	[5] = "CNAME", [6] = "SOA",    [12] = "PTR",
	[15] = "MX",   [16] = "TXT",	[28] = "AAAA", [33] = "SRV",   [35] = "NAPTR",
	[43] = "DS",   [48] = "DNSKEY", [64] = "SVCB", [65] = "HTTPS", [252] = "AXFR",
	[255] = "ANY", [257] = "CAA",
};

/* Where the question's type is; 0 unless the message is a standard query with one question. */
static size_t question_type_offset(struct bytes message)
{
	if (big_endian(message, 2, 2) & (FLAG_RESPONSE | OPCODE_AND_RCODE) ||
	    big_endian(message, 4, 2) != 1 || big_endian(message, 6, 2))
		return 0;
	size_t at = HEADER_SIZE;
	for (uint32_t size; (size = big_endian(message, at, 1)); at += 1 + size)
		if (size > LABEL_LIMIT || at > HEADER_SIZE + QUESTION_LIMIT)
			return 0;
	return big_endian(message, at + 3, 2) == CLASS_INTERNET ? at + 1 : 0;
}

enum verdict dns_recognise_datagram(struct bytes message)
{
	return question_type_offset(message) ? VERDICT_YES : VERDICT_NO;
}

static enum verdict dns_recognise(struct bytes start)
{
	uint32_t size = big_endian(start, 0, LENGTH_SIZE);
	if (start.data[0] > 1 || (start.size >= LENGTH_SIZE && size <= HEADER_SIZE))
		return VERDICT_NO;
	if (start.size < LENGTH_SIZE + MAX(size, 1))
		return VERDICT_MAYBE;
	return dns_recognise_datagram(bytes_upto(bytes_from(start, LENGTH_SIZE), size));
}

static void question_put(struct name *name, struct bytes message, size_t type_offset)
{
	uint32_t type = big_endian(message, type_offset, 2);
	name_put_string(name, (type < ARRAY_SIZE(type_names) ? type_names[type] : NULL) ?: "OTHER");
	name_put_string(name, type_offset == HEADER_SIZE + 1 ? " ." : " ");
	for (size_t at = HEADER_SIZE; at + 1 < type_offset; at += 1 + message.data[at]) {
		name_put(name, ".", at > HEADER_SIZE);
		/* Resolvers mix the case at random, against forged answers. */
		for (size_t i = 1; i <= message.data[at]; i++) {
			uint8_t byte = message.data[at + i];
			byte = is_upper(byte)		   ? byte | 0x20
			       : byte > ' ' && byte < 0x7f ? byte
							   : '?';
			name_put(name, &byte, 1);
		}
	}
}

static void open_requests_end(struct conversation *conversation, enum request_outcome outcome)
{
	struct dns *dns = conversation->state;
	map_for_each(&dns->open, entry)
		request_end(conversation, (uint32_t)entry->value, outcome, 0);
	map_deinit(&dns->open);
}

static void message_take(struct conversation *conversation, enum side side, struct bytes message)
{
	struct dns *dns = conversation->state;
	uint64_t key = (uint64_t)conversation->peer << 16 | big_endian(message, 0, 2);
	struct map_entry *entry = map_find(&dns->open, key);
	uint32_t flags = big_endian(message, 2, 2), code = flags & RCODE_MASK;
	if (side == RESPONSES && entry && flags & FLAG_RESPONSE) {
		request_end(conversation, (uint32_t)entry->value,
			    code ? OUTCOME_FAILED : OUTCOME_ANSWERED, code);
		map_remove(&dns->open, key);
	}
	/* One that is sent again is the same request, still waiting. */
	size_t type_offset = side == REQUESTS && !entry ? question_type_offset(message) : 0;
	if (!type_offset)
		return;
	if (dns->open.count >= OPEN_LIMIT)
		open_requests_end(conversation, OUTCOME_UNCERTAIN);
	struct name name = { 0 };
	question_put(&name, message, type_offset);
	if ((entry = map_insert(&dns->open, key)))
		entry->value = request_start(conversation, name_bytes(&name), 0);
}

static size_t header_size(struct conversation *conversation, enum side side, uint8_t first)
{
	return LENGTH_SIZE;
}

static struct frame_size frame_measure(struct conversation *conversation, enum side side,
				       struct bytes header)
{
	return (struct frame_size){ LENGTH_SIZE + big_endian(header, 0, LENGTH_SIZE),
				    LENGTH_SIZE + HEADER_SIZE + QUESTION_LIMIT };
}

static void frame_take(struct conversation *conversation, enum side side, struct bytes start,
		       uint64_t whole)
{
	message_take(conversation, side, bytes_from(start, LENGTH_SIZE));
}

static const struct framing framing = { header_size, frame_measure, frame_take };

static void dns_feed(struct conversation *conversation, enum side side, struct bytes data)
{
	struct dns *dns = conversation->state;
	if (conversation->traits & CONVERSATION_DATAGRAMS) {
		request_mark(conversation);
		message_take(conversation, side, data);
	} else {
		framer_feed(&dns->framers[side], &framing, conversation, side, data);
	}
}

static bool dns_skip(struct conversation *conversation, enum side side, uint64_t size)
{
	struct dns *dns = conversation->state;
	return framer_skip(&dns->framers[side], &framing, conversation, side, size);
}

static void dns_reset(struct conversation *conversation, enum side side)
{
	framer_reset(&((struct dns *)conversation->state)->framers[side]);
}

static void dns_deinit(struct conversation *conversation)
{
	dns_reset(conversation, REQUESTS);
	dns_reset(conversation, RESPONSES);
	map_deinit(&((struct dns *)conversation->state)->open);
}

const struct protocol dns_protocol = {
	.id = PROTOCOL_DNS,
	.state_size = sizeof(struct dns),
	.multiplexed = true,
	.recognise = dns_recognise,
	.feed = dns_feed,
	.skip = dns_skip,
	.reset = dns_reset,
	.shut = open_requests_end,
	.deinit = dns_deinit,
};
