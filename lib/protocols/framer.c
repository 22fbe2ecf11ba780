#include "protocols/framer.h"

void framer_reset(struct framer *framer)
{
	buf_deinit(&framer->kept);
	*framer = (struct framer){ 0 };
}

static void framer_deliver(struct framer *framer, const struct framing *framing,
			   struct conversation *conversation, enum side side)
{
	if (framer->kept.failed)
		conversation_lose(conversation, side);
	else
		framing->take(conversation, side, buf_bytes(&framer->kept), framer->size.whole);
	framer_reset(framer);
}

/* The usual case, which copies nothing. Gives the message's size, or 0 if it is not all there. */
static size_t whole_message_take(const struct framing *framing, struct conversation *conversation,
				 enum side side, struct bytes data)
{
	size_t header_size = framing->header_size(conversation, side, data.data[0]);
	if (data.size < header_size)
		return 0;
	struct frame_size size =
		framing->measure(conversation, side, bytes_upto(data, header_size));
	if (size.whole < header_size || size.whole > data.size)
		return 0;
	framing->take(conversation, side, bytes_upto(data, MIN(size.whole, size.wanted)),
		      size.whole);
	return size.whole;
}

static size_t header_gather(struct framer *framer, const struct framing *framing,
			    struct conversation *conversation, enum side side, struct bytes data)
{
	uint8_t first = framer->kept.size ? framer->kept.data[0] : data.data[0];
	size_t header_size = framing->header_size(conversation, side, first);
	size_t size = MIN(data.size, header_size - MIN(framer->passed, header_size));
	buf_put(&framer->kept, data.data, size);
	framer->passed += size;
	if (framer->passed < header_size)
		return size;
	if (!framer->kept.failed)
		framer->size = framing->measure(conversation, side, buf_bytes(&framer->kept));
	if (framer->size.whole < framer->passed)
		conversation_lose(conversation, side);
	return size;
}

static size_t body_gather(struct framer *framer, struct bytes data)
{
	size_t size = MIN(data.size, framer->size.whole - framer->passed);
	if (framer->passed < framer->size.wanted)
		buf_put(&framer->kept, data.data, MIN(size, framer->size.wanted - framer->passed));
	framer->passed += size;
	return size;
}

void framer_feed(struct framer *framer, const struct framing *framing,
		 struct conversation *conversation, enum side side, struct bytes data)
{
	while (data.size && conversation_follows(conversation, side)) {
		if (!framer->passed && side == REQUESTS)
			request_mark(conversation);
		size_t size =
			framer->passed ? 0 : whole_message_take(framing, conversation, side, data);
		if (!size) {
			size = framer->size.whole
				       ? body_gather(framer, data)
				       : header_gather(framer, framing, conversation, side, data);
			if (framer->passed == framer->size.whole)
				framer_deliver(framer, framing, conversation, side);
		}
		data = bytes_from(data, size);
	}
}

bool framer_skip(struct framer *framer, const struct framing *framing,
		 struct conversation *conversation, enum side side, uint64_t size)
{
	if (!framer->size.whole)
		return false;
	uint64_t left = framer->size.whole - framer->passed;
	/* What follows the gap must not be joined to what came before it. */
	framer->size.wanted = 0;
	framer->passed += MIN(size, left);
	if (size >= left)
		framer_deliver(framer, framing, conversation, side);
	return size <= left;
}
