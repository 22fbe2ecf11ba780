/* Kinds 36-47: the heap and memory accesses. */
#pragma once

#define HEAP_EVENTS(X)
