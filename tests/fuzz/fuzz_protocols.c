/*
 * The input is a conversation's traits in a byte, and then steps: a byte of flags, a 16-bit gap if
 * they say so, and the piece's bytes (fuzz_take).
 */
#include "fuzz.h"
#include "protocols/http_path.h"

enum step_flag {
	STEP_SENT = 1,
	STEP_CONTINUES_CALL = 2,
	STEP_CALL_GOES_ON = 4,
	STEP_GAP = 8,
	STEP_INTERRUPT = 16,
	STEP_SHUT = 32,
	STEP_SETTLE = 64,
};

typedef VEC(bool) open_flags;

static uint32_t on_start(void *owner, const struct new_request *request)
{
	open_flags *open = owner;
	fuzz_require(request->name.size && request->name.size <= REQUEST_NAME_LIMIT);
	fuzz_require(request->first->time <= request->last->time);
	fuzz_touch(request->name);
	if (request->protocol <= PROTOCOL_HTTP2)
		fuzz_require(!memchr(request->name.data, '?', request->name.size));
	return vec_push(open, true) ? (uint32_t)open->count : 0;
}

/* The writer takes the number for an index, and hands it out again. */
static void on_end(void *owner, uint32_t request, enum request_outcome outcome, uint32_t status,
		   const struct transfer *last)
{
	open_flags *open = owner;
	fuzz_require(request && request <= open->count && open->items[request - 1]);
	open->items[request - 1] = false;
}

static void on_unfollowed(void *owner, enum unfollowed_reason reason)
{
	fuzz_require(reason < UNFOLLOWED_REASON_COUNT);
}

static void step_take(struct conversation *conversation, struct cursor *input,
		      const struct transfer *transfer)
{
	uint8_t flags = 0;
	uint16_t gap = 0;
	cursor_read(input, sizeof(flags), &flags);
	if (flags & STEP_GAP)
		cursor_read(input, sizeof(gap), &gap);
	struct piece piece = { flags & STEP_SENT ? SENT : RECEIVED, gap,
			       fuzz_copy(fuzz_take(input)), !gap && !(flags & STEP_CONTINUES_CALL),
			       !(flags & STEP_CALL_GOES_ON) };
	if (flags & STEP_INTERRUPT)
		conversation_interrupt(conversation, transfer);
	conversation_feed(conversation, &piece, transfer);
	free((void *)piece.data.data);
	if (flags & STEP_SHUT)
		conversation_shut(conversation, piece.direction, transfer);
	if (flags & STEP_SETTLE)
		conversation_settle(conversation, transfer->time);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_of((struct bytes){ data, size });
	scoped(path_tree_deinit) struct path_tree paths = { 0 };
	scoped_vec open_flags open = { 0 };
	struct request_listener listener = { on_start, on_end, on_unfollowed, &paths };
	uint8_t traits = 0;
	cursor_read(&input, sizeof(traits), &traits);
	struct conversation *conversation = conversation_create(&listener, &open, traits);
	struct transfer transfer = { 0 };
	for (; cursor_left(&input) && !input.failed; transfer.time++)
		step_take(conversation, &input, &transfer);
	conversation_shut(conversation, RECEIVED, &transfer);
	conversation_shut(conversation, SENT, &transfer);
	conversation_conclude(conversation);
	conversation_destroy(conversation);
	/* One that never ended would hold its id for good. */
	vec_for_each(&open, is_open)
		fuzz_require(!*is_open);
	return 0;
}
