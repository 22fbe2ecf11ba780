/* A call tree as an SVG flame graph, with zoom and search. */
#pragma once

#include "analysis/cpu/call_tree.h"

#define FLAME_COLOUR_SIZE 32

struct flame {
	const struct call_tree *tree; /* Finished. */
	const char *title;
	/* Appends trusted text for a node's tooltip, and may change its colour. */
	void (*describe)(void *arg, uint32_t node, struct buf *text,
			 char colour[FLAME_COLOUR_SIZE]);
	void *arg;
};

struct tracer_error *flame_print(const struct flame *flame, FILE *out);
