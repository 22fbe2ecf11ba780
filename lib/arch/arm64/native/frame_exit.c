#include "arch/arm64/parts.h"

struct frame_exit frame_exit_find(const struct frame_exit_query *query, uint64_t ip)
{
	return arm64_read_ahead(query, ip, true);
}

bool bytes_end_call(const unsigned char bytes[CALL_LOOKBACK])
{
	return arm64_may_end_call(bytes + CALL_LOOKBACK - 1);
}
