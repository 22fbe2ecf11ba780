#include "analysis/requests/wording.h"

#include "protocols/conversation.h"
#include "text/units.h"

static const struct {
	const char *key, *noun, *sentence;
} reasons[UNFOLLOWED_REASON_COUNT] = {
	[UNFOLLOWED_ENCRYPTED] = { "encrypted_connections", "connection",
				   "used TLS; `record --tls` reads inside OpenSSL and Go" },
	[UNFOLLOWED_PROTOCOL] = { "unrecognised_connections", "connection",
				  "carried no request of a known protocol" },
	[UNFOLLOWED_IO_URING] = { "io_uring_calls", "call",
				  "went to io_uring, whose requests are not seen" },
	[UNFOLLOWED_HPACK] = { "unnamed_requests", "HTTP/2 request",
			       "had the name in an HPACK table that was filled before the attach" },
	[UNFOLLOWED_GAP] = { "gaps", "gap",
			     "in the copied bytes hid where requests start, so some may be "
			     "missing" },
	[UNFOLLOWED_NAMES] = { "requests_beyond_names", "request",
			       "came after the limit on names, and went to (other)" },
	[UNFOLLOWED_OPEN] = { "requests_beyond_open", "request",
			      "found too many others open, and went uncounted" },
	[UNFOLLOWED_32BIT] = { "socket_calls_32bit", "socket call",
			       "came from 32-bit code, whose requests are not seen" },
	[UNFOLLOWED_PIPELINE] = { "mispaired_requests", "request",
				  "may have the times and outcomes of earlier ones, which were in "
				  "flight when their connection was joined" },
};

void unfollowed_tell(const uint64_t counts[UNFOLLOWED_REASON_COUNT], struct rows *rows)
{
	for (size_t i = 0; i < UNFOLLOWED_REASON_COUNT; i++) {
		rows_fact(rows, reasons[i].key, NULL, CELL_COUNT, cell_number(counts[i]));
		if (counts[i])
			rows_note(rows, "%s %s%s %s.", human_count(counts[i]).text, reasons[i].noun,
				  plural(counts[i], "s"), reasons[i].sentence);
	}
}

void label_put(struct buf *out, uint32_t protocol, uint32_t role, const char *name,
	       const char *peer)
{
	if (role == ROLE_SERVER)
		buf_printf(out, "%s: %s", protocol_name(protocol), name);
	else
		buf_printf(out, "%s to %s: %s", protocol_name(protocol), peer ?: "a peer", name);
}

void split_put(struct buf *out, const uint64_t parts[4], const char *blocked_in)
{
	const char *words[] = { "running", "runnable", blocked_in ?: "blocked", "queued" };
	size_t largest = 0;
	uint64_t total = 0;
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		total += parts[i];
		largest = parts[i] > parts[largest] ? i : largest;
	}
	buf_printf(out, "%3.0f%% %s", total ? 100.0 * (double)parts[largest] / (double)total : 0,
		   words[largest]);
}
