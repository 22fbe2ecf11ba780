/* What the parsers call: the start and end of requests, and the queue of those that are open. */
#include "protocols/protocol.h"

#define QUEUE_LIMIT 32768
/* A full pipeline's queue empties by chance when responses come together, but not that often. */
#define ROUNDS_TO_BELIEVE 4

uint32_t request_start(struct conversation *conversation, struct bytes name, unsigned flags)
{
	struct new_request request = {
		conversation->protocol->id,	      conversation->role,   flags,
		bytes_upto(name, REQUEST_NAME_LIMIT), &conversation->first, &conversation->now
	};
	return conversation->listener->start(conversation->owner, &request);
}

void request_end(struct conversation *conversation, uint32_t request, enum request_outcome outcome,
		 uint32_t status)
{
	if (request)
		conversation->listener->end(conversation->owner, request, outcome, status,
					    &conversation->now);
}

void pending_pop(struct conversation *conversation, enum request_outcome outcome,
		 const struct transfer *last)
{
	struct pending oldest = conversation->queue.items[conversation->queue_head++];
	size_t left = pending_count(conversation);
	if (left <= conversation->queue_head) {
		memmove(conversation->queue.items,
			conversation->queue.items + conversation->queue_head,
			left * sizeof(oldest));
		conversation->queue.count = left;
		conversation->queue_head = 0;
	}
	if (outcome == OUTCOME_ANSWERED && oldest.failed)
		outcome = OUTCOME_FAILED;
	if (oldest.request)
		conversation->listener->end(conversation->owner, oldest.request, outcome,
					    oldest.status, last);
}

void pending_finish(struct conversation *conversation)
{
	if (pending_count(conversation)) {
		conversation->paired += pending_oldest(conversation)->request != 0;
		pending_pop(conversation,
			    conversation->rounds_in_doubt ? OUTCOME_UNCERTAIN : OUTCOME_ANSWERED,
			    &conversation->now);
		conversation->is_answering = pending_count(conversation);
		if (conversation->rounds_in_doubt) {
			conversation->paired = 0;
			conversation->rounds_in_doubt -= !conversation->is_answering;
		}
		return;
	}
	if (conversation->sends_unasked || !(conversation->paired || conversation->rounds_in_doubt))
		return;
	conversation->rounds_in_doubt = ROUNDS_TO_BELIEVE;
	for (; conversation->paired; conversation->paired--)
		conversation->listener->unfollowed(conversation->owner, UNFOLLOWED_PIPELINE);
}

void pending_push(struct conversation *conversation, uint32_t request, uint32_t type, uint32_t key)
{
	if (conversation->rounds_in_doubt && conversation->is_answering)
		conversation->rounds_in_doubt = ROUNDS_TO_BELIEVE;
	if (pending_count(conversation) >= QUEUE_LIMIT)
		pending_pop(conversation, OUTCOME_UNCERTAIN, &conversation->now);
	if (!vec_push(&conversation->queue, (struct pending){ request, type, .key = key }))
		request_end(conversation, request, OUTCOME_UNCERTAIN, 0);
}

void conversation_lose(struct conversation *conversation, enum side side)
{
	if (conversation->lost[side])
		return;
	conversation->lost[side] = true;
	conversation->paired = 0; /* Responses that are left over now say nothing of those. */
	conversation->has_lost_bytes |= side == RESPONSES;
	if (side == REQUESTS || conversation->protocol->multiplexed)
		conversation->listener->unfollowed(conversation->owner, UNFOLLOWED_GAP);
}

void conversation_abandon(struct conversation *conversation)
{
	conversation->abandoned = true;
}
