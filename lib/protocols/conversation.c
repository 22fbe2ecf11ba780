/* Recognises a connection's protocol, feeds its parser, and gets back in step after a gap. */
#include "base/shortage.h"
#include "protocols/protocol.h"

#define OPENING_LIMIT 8192

/* The surest signatures come first. */
static const struct protocol *const protocols[] = {
	&http2_protocol, &http1_protocol, &postgres_protocol,
	&redis_protocol, &mysql_protocol, &dns_protocol,
};

const char *protocol_name(uint64_t protocol)
{
	static const char *const names[PROTOCOL_COUNT] = {
		[PROTOCOL_HTTP] = "http",   [PROTOCOL_HTTP2] = "http2",
		[PROTOCOL_MYSQL] = "mysql", [PROTOCOL_POSTGRES] = "postgres",
		[PROTOCOL_REDIS] = "redis", [PROTOCOL_DNS] = "dns",
	};
	return protocol < PROTOCOL_COUNT ? names[protocol] : "unknown";
}

struct conversation *conversation_create(const struct request_listener *listener, void *owner,
					 unsigned traits)
{
	struct conversation *conversation = shortage_if_null(malloc(sizeof(*conversation)));
	if (conversation)
		*conversation = (struct conversation){ listener, owner, .traits = traits };
	return conversation;
}

static void parser_destroy(struct conversation *conversation)
{
	if (conversation->protocol && conversation->protocol->deinit)
		conversation->protocol->deinit(conversation);
	free(take_ptr(conversation->state));
	conversation->protocol = NULL;
}

void conversation_destroy(struct conversation *conversation)
{
	if (!conversation)
		return;
	parser_destroy(conversation);
	vec_deinit(&conversation->queue);
	buf_deinit(&conversation->opening);
	free(conversation);
}

/* Ends what is in the queue at the last byte of the responses that could not be told apart. */
static void lost_responses_settle(struct conversation *conversation)
{
	if (!conversation->has_lost_bytes)
		return;
	size_t requests = 0;
	for (size_t i = 0; i < pending_count(conversation); i++)
		requests += pending_oldest(conversation)[i].request != 0;
	while (pending_count(conversation))
		pending_pop(conversation, requests > 1 ? OUTCOME_UNCERTAIN : OUTCOME_ANSWERED,
			    &conversation->answered);
	conversation->has_lost_bytes = false;
}

static void open_requests_end(struct conversation *conversation, enum request_outcome outcome)
{
	if (conversation->protocol->shut)
		conversation->protocol->shut(conversation, outcome);
	while (pending_count(conversation))
		pending_pop(conversation, outcome, &conversation->now);
}

static void responses_shut(struct conversation *conversation)
{
	lost_responses_settle(conversation);
	open_requests_end(conversation,
			  conversation->lost[RESPONSES] ? OUTCOME_UNCERTAIN : OUTCOME_ABORTED);
}

static enum side side_of(const struct conversation *conversation, enum direction direction)
{
	return (direction == SENT) == (conversation->role == ROLE_CLIENT) ? REQUESTS : RESPONSES;
}

static void side_reset(struct conversation *conversation, enum side side)
{
	conversation->lost[side] = false;
	conversation->protocol->reset(conversation, side);
}

/* A client that speaks again has had its answer, unless it pipelines. */
static void lost_sides_recover(struct conversation *conversation, enum side side,
			       const struct piece *piece)
{
	const struct protocol *protocol = conversation->protocol;
	if (piece->gap || !piece->starts_call || !piece->data.size)
		return;
	bool answered = side == REQUESTS && !protocol->multiplexed && conversation->lost[RESPONSES];
	if (answered) {
		lost_responses_settle(conversation);
		side_reset(conversation, RESPONSES);
	}
	if (!conversation->lost[side] || (side == RESPONSES && !protocol->multiplexed) ||
	    protocol->recognise(piece->data) == VERDICT_NO)
		return;
	/* Any of the open ones may have ended in what was missed. */
	if (side == RESPONSES)
		open_requests_end(conversation, OUTCOME_UNCERTAIN);
	side_reset(conversation, side);
}

static void parser_feed(struct conversation *conversation, const struct piece *piece)
{
	const struct protocol *protocol = conversation->protocol;
	enum side side = side_of(conversation, piece->direction);
	if (conversation->traits & CONVERSATION_DATAGRAMS)
		side_reset(conversation, side);
	else if (unlikely(conversation->lost[REQUESTS] || conversation->lost[RESPONSES]))
		lost_sides_recover(conversation, side, piece);
	if (piece->gap && !conversation->lost[side] &&
	    !protocol->skip(conversation, side, piece->gap))
		conversation_lose(conversation, side);
	if (piece->data.size && conversation_follows(conversation, side))
		protocol->feed(conversation, side, piece->data);
	if (conversation->abandoned) {
		responses_shut(conversation);
		parser_destroy(conversation);
		conversation->spoke[RECEIVED] = conversation->spoke[SENT] = false;
	} else if (side == RESPONSES) {
		conversation->answered = conversation->now;
		if (!conversation->lost[side] || protocol->multiplexed)
			return;
		conversation->has_lost_bytes = true;
		if (piece->ends_call && protocol->ends_response &&
		    protocol->ends_response(piece->data)) {
			lost_responses_settle(conversation);
			side_reset(conversation, side);
		}
	}
}

static bool role_is_possible(const struct conversation *conversation, enum direction direction)
{
	return !(conversation->traits &
		 (direction == SENT ? CONVERSATION_ACCEPTED : CONVERSATION_CONNECTED));
}

static enum verdict protocol_recognise(const struct conversation *conversation, struct bytes start,
				       enum direction direction, const struct protocol **ret)
{
	if (conversation->traits & CONVERSATION_DATAGRAMS) {
		*ret = &dns_protocol;
		return dns_recognise_datagram(start);
	}
	enum verdict best = VERDICT_NO;
	for (size_t i = 0; i < ARRAY_SIZE(protocols) && best != VERDICT_YES; i++) {
		*ret = protocols[i];
		if ((*ret)->symmetric && !role_is_possible(conversation, direction))
			continue;
		enum verdict verdict = (*ret)->recognise(start);
		best = MAX(best, verdict);
	}
	return best;
}

/* A record's type, from change_cipher_spec to application_data, and then its version. */
static bool is_tls(struct bytes start)
{
	return start.size >= 5 && start.data[0] >= 20 && start.data[0] <= 23 &&
	       start.data[1] == 3 && start.data[2] <= 4;
}

static void parser_create(struct conversation *conversation, const struct protocol *protocol,
			  enum direction direction)
{
	if (!(conversation->state = shortage_if_null(calloc(1, protocol->state_size))))
		return;
	conversation->protocol = protocol;
	conversation->role = direction == SENT ? ROLE_CLIENT : ROLE_SERVER;
	conversation->lost[REQUESTS] = conversation->lost[RESPONSES] = false;
	conversation->abandoned = conversation->has_lost_bytes = false;
	conversation->sends_unasked = false;
	conversation->paired = 0;
}

/* Any call may start a request. One that might is kept until the next calls have settled it. */
static void opening_feed(struct conversation *conversation, const struct piece *piece)
{
	struct buf *opening = &conversation->opening;
	const struct protocol *protocol = NULL;
	enum verdict verdict = VERDICT_NO;
	conversation->spoke[piece->direction] = true;
	if (piece->gap || piece->direction != conversation->opening_direction)
		opening->size = 0;
	if (piece->gap || !piece->data.size)
		return;
	size_t earlier = opening->size;
	if (earlier) {
		buf_put(opening, piece->data.data, piece->data.size);
		verdict = protocol_recognise(conversation, buf_bytes(opening), piece->direction,
					     &protocol);
	}
	if (verdict == VERDICT_NO && piece->starts_call) {
		earlier = opening->size = 0;
		conversation->encrypted =
			!(conversation->traits & CONVERSATION_DATAGRAMS) && is_tls(piece->data);
		verdict =
			protocol_recognise(conversation, piece->data, piece->direction, &protocol);
		conversation->first = conversation->now;
		conversation->opening_direction = piece->direction;
		if (verdict == VERDICT_MAYBE)
			buf_put(opening, piece->data.data, piece->data.size);
	}
	if (conversation->encrypted)
		conversation->listener->unfollowed(conversation->owner, UNFOLLOWED_ENCRYPTED);
	else if (verdict == VERDICT_YES)
		parser_create(conversation, protocol, piece->direction);
	if (conversation->protocol && earlier) {
		struct transfer now = conversation->now;
		conversation->now = conversation->first;
		protocol->feed(conversation, REQUESTS, bytes_upto(buf_bytes(opening), earlier));
		conversation->now = now;
	}
	if (verdict != VERDICT_MAYBE || opening->size > OPENING_LIMIT)
		buf_deinit(opening);
	if (conversation->protocol)
		parser_feed(conversation, piece);
}

void conversation_feed(struct conversation *conversation, const struct piece *piece,
		       const struct transfer *transfer)
{
	conversation->now = *transfer;
	conversation->peer = piece->peer;
	if (conversation->protocol)
		parser_feed(conversation, piece);
	else if (!conversation->encrypted)
		opening_feed(conversation, piece);
}

void conversation_doubt(struct conversation *conversation, const struct transfer *transfer)
{
	conversation->now = *transfer;
	if (conversation->protocol)
		open_requests_end(conversation, OUTCOME_UNCERTAIN);
}

void conversation_interrupt(struct conversation *conversation, const struct transfer *transfer)
{
	conversation_doubt(conversation, transfer);
	conversation->opening.size = 0;
	if (!conversation->protocol)
		return;
	conversation_lose(conversation, REQUESTS);
	conversation->lost[RESPONSES] = true;
}

void conversation_shut(struct conversation *conversation, enum direction direction,
		       const struct transfer *transfer)
{
	conversation->now = *transfer;
	/* A server may still answer a client that has finished sending. */
	if (conversation->protocol && side_of(conversation, direction) == RESPONSES)
		responses_shut(conversation);
}

bool conversation_is_unsettled(const struct conversation *conversation)
{
	return conversation->has_lost_bytes && pending_count(conversation);
}

void conversation_settle(struct conversation *conversation, uint64_t quiet_since)
{
	if (conversation->answered.time <= quiet_since)
		lost_responses_settle(conversation);
}

bool conversation_expects_nothing(const struct conversation *conversation)
{
	if (!conversation->protocol)
		return conversation->traits & CONVERSATION_CONNECTED && !conversation->spoke[SENT];
	return conversation->role == ROLE_CLIENT && !conversation->protocol->multiplexed &&
	       !pending_count(conversation);
}

void conversation_conclude(struct conversation *conversation)
{
	if (!conversation->protocol && !conversation->encrypted && conversation->spoke[RECEIVED] &&
	    conversation->spoke[SENT])
		conversation->listener->unfollowed(conversation->owner, UNFOLLOWED_PROTOCOL);
}
