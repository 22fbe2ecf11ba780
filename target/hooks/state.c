/* The variables that the headers of this folder declare. */
#include "target/hooks/heap.h"

struct host host;
struct heap heap;
struct hook_tables hook_tables;
