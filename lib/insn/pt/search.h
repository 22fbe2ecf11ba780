#pragma once

#include <stddef.h>

/* How many leading items of a VEC, which is sorted by the field, have it at or below the value. */
#define count_up_to(v, field, value)                              \
	({                                                        \
		size_t low_ = 0, high_ = (v)->count;              \
		while (low_ < high_) {                            \
			size_t middle_ = (low_ + high_) / 2;      \
			if ((v)->items[middle_].field <= (value)) \
				low_ = middle_ + 1;               \
			else                                      \
				high_ = middle_;                  \
		}                                                 \
		low_;                                             \
	})

/* The last of those items, or the first item if there is none. The VEC must not be empty. */
#define item_at(v, field, value) (&(v)->items[(count_up_to(v, field, value) ?: 1) - 1])
