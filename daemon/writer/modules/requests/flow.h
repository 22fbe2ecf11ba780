/* One socket's pieces, put in order and checked for holes on their way to its conversation. */
#pragma once

#include "wire/transfer_records.h"
#include "writer/modules/requests/ledger.h"
#include "writer/modules/sockets.h"

struct flow {
	struct ledger *ledger;
	struct conversation *conversation;
	uint64_t key, file;
	uint64_t last_used;
	uint32_t pid;	/* Of the process that used it last. */
	bool is_listed; /* Among those that need a look although nothing arrives. */
	bool is_opaque; /* It is encrypted, and no flow from inside a TLS library is known to be
			   its. */
	/* Private. */
	struct socket_facts socket;
	bool is_tls, has_no_peer;
	uint32_t peer_hash;
	struct buf peer;
	struct stream {
		bool has_position;
		uint32_t position; /* Of the next call's first byte. */
		uint32_t offset;   /* How far the present call has come. */
	} streams[2];		   /* By direction. */
	uint32_t pieces_missed;
	/* What was received while another thread had not yet returned from sending. */
	struct buf held;
};

/* What its conversation tells the ledger through. `paths` is the caller's to set. */
extern const struct request_listener flow_listener;

/* Borrows ledger and listener. NULL when memory runs out. */
struct flow *flow_create(struct ledger *ledger, const struct request_listener *listener,
			 const struct raw_piece *first);
/* Requests that are open get no end. */
void flow_destroy(struct flow *flow);

/* For one from inside a TLS library, whose first calls may have used no socket. */
void flow_set_file(struct flow *flow, uint64_t file);
void flow_take(struct flow *flow, const struct raw_piece *piece);
/* ending is an enum socket_ending, and missed the count of struct piece_origin by now. */
void flow_end(struct flow *flow, unsigned ending, uint32_t missed, const struct transfer *transfer);
/* Counts it if it could not be followed. flow_end() does so for a socket that is closed. */
void flow_conclude(struct flow *flow);
/* Finishes what only waits for more to arrive. False if nothing of that sort is left. */
bool flow_settle(struct flow *flow, uint64_t now);
bool flow_is_unsettled(const struct flow *flow);
