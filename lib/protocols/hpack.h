/* The few headers that name an HTTP/2 request and tell how it ended, out of HPACK's blocks. */
#pragma once

#include "base/bytes.h"

struct header_block {
	size_t method_size, path_size; /* 0 if absent, or in an entry from before the attach. */
	unsigned char method[16], path[512];
	uint32_t status, grpc_status;
};

/* One direction's table. A zeroed one has joined late, which also suits a new connection. */
struct hpack {
	void *inflater;
};

/* Takes a fragment of a block. False if it is not valid, and the table is then forgotten. */
bool hpack_read(struct hpack *hpack, struct bytes fragment, bool ends_block,
		struct header_block *block);
/* Forgets the table, and frees its memory. */
void hpack_reset(struct hpack *hpack);
