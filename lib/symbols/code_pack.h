/* An object's whole code and symbols, in the layout of a pt_object's attachment. */
#pragma once

#include "symbols/image.h"
#include "symbols/listing.h"

void image_pack_code(struct image *image, struct buf *out);
/* Symbols without code. */
void listing_pack(const struct listing *listing, struct buf *out);
