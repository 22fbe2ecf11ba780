/* The encoder's ids for user stacks, without two look-ups for each frame. */
#pragma once

#include "writer/stacks/walker.h"

/* A zeroed one is empty. Empty it as a segment begins. */
struct stack_ids {
	struct map known; /* By the hash of the frames. */
	/* The last new stack, outermost first. The next one mostly starts the same. */
	VEC(struct encoded_frame {
		struct unwound_frame frame;
		uint32_t stack;
	})
	last;
};

uint32_t stack_ids_get(struct stack_ids *ids, struct encoder *encoder, const struct walked *walked);
void stack_ids_deinit(struct stack_ids *ids);
