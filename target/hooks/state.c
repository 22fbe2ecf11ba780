/* The variables that the headers of this folder declare. */
#include "target/hooks/heap.h"

struct host host;
struct hook_session hook_sessions[HOOK_SESSION_COUNT];
struct hook_tables hook_tables[HOOK_SESSION_COUNT];
uint64_t hook_rules[1 << 16];
