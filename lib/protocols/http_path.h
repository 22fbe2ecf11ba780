/* Turns a request's target into its route: /users/42/cart?key=x becomes /users/{id}/cart. */
#pragma once

#include "base/intern.h"
#include "protocols/name.h"

/*
 * The routes seen so far. A word such as a user's name looks like a part of the route, until too
 * many different ones have come in the same place. A zeroed one is empty.
 */
struct path_tree {
	struct intern nodes;	/* A parent's id, then a segment. */
	VEC(uint32_t) children; /* By id; the root is 0. */
};

void path_tree_deinit(struct path_tree *tree);

/* Appends the route. */
void http_path_put(struct name *name, struct path_tree *tree, struct bytes target);
