/* The requests that are open: gives them ids and names, and writes their events. */
#pragma once

#include "protocols/conversation.h"
#include "protocols/http_path.h"
#include "writer/writer.h"

/* Where a request is made. */
struct request_place {
	uint64_t file;
	struct bytes peer;
	unsigned flags; /* enum request_flag */
};

/* A bounded set of texts, each with its string in this segment. */
struct vocabulary {
	struct intern texts;
	VEC(uint32_t) strings;
};

/* A zeroed one with its writer is ready. */
struct ledger {
	struct writer *writer;
	struct path_tree paths;
	/* Private. */
	VEC(struct ledger_entry) entries; /* By id. */
	VEC(uint32_t) free_ids;
	struct vocabulary names, peers;
	uint64_t names_since;
	uint64_t unfollowed[UNFOLLOWED_REASON_COUNT]; /* Not yet written. */
};

/* Gives a number for ledger_end(), or 0 if too many are open. */
uint32_t ledger_start(struct ledger *ledger, const struct new_request *request,
		      const struct request_place *place);
void ledger_end(struct ledger *ledger, uint32_t number, enum request_outcome outcome,
		uint32_t status, const struct transfer *last);

static inline void ledger_count(struct ledger *ledger, enum unfollowed_reason reason)
{
	ledger->unfollowed[reason]++;
}

/* Writes what ledger_count() has counted. */
void ledger_flush(struct ledger *ledger);
/* Restates the open requests in a new segment. */
void ledger_checkpoint(struct ledger *ledger, uint64_t time);
void ledger_deinit(struct ledger *ledger);
