/* Where control can arrive in the functions to be patched, other than by their own short jumps. */
#pragma once

#include "patch/function.h"
#include "symbols/image.h"

/*
 * Fills in the landings of the functions, which are in order of address, and refuses those whose
 * landings cannot all be known. It may mark places where nothing lands.
 */
struct tracer_error *landings_find(struct image *image, patch_functions *functions);
