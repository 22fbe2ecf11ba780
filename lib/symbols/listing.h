/* Symbols that come as lines of text: the kernel's kallsyms, and the perf maps of JIT compilers. */
#pragma once

#include "base/buf.h"
#include "symbols/ranges.h"

struct listed_symbol {
	uint64_t start;
	const char *name; /* Lasts until the next read. */
};

/* A zeroed one is empty. */
struct listing {
	struct buf names;
	struct ranges ranges; /* Each value is an offset in names. */
	struct buf partial;   /* A line whose end has not been written yet. */
	uint64_t position;
};

/* Replaces the listing with all of kallsyms. Both give an errno. */
int listing_read_kallsyms(struct listing *listing, int fd);
/* Adds what was appended to the perf map since the last call. */
int listing_read_perf_map(struct listing *listing, int fd);
void listing_deinit(struct listing *listing);

/* Parses "START SIZE name", and gives the name, which stays in the line; or NULL. */
const char *perf_map_line(char *line, uint64_t *start, uint64_t *size);

/* The symbol that holds the address: of several, the one that was listed last. */
bool listing_find(const struct listing *listing, uint64_t address, struct listed_symbol *ret);
