/* Growable arrays. A zeroed one is empty. Growing moves the items. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define VEC(type)                \
	struct {                 \
		type *items;     \
		size_t count;    \
		size_t capacity; \
	}

bool vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);
bool vec_extend(void *items, size_t *count, size_t *capacity, size_t wanted, size_t item_size);

/* These are false when memory runs out, and leave the array as it was. */
#define vec_reserve(v, n) \
	((n) <= (v)->capacity || vec_grow(&(v)->items, &(v)->capacity, (n), sizeof(*(v)->items)))
#define vec_push(v, ...) \
	(vec_reserve((v), (v)->count + 1) && ((v)->items[(v)->count] = (__VA_ARGS__), ++(v)->count))
/* Makes the array at least n long; new items are zero. */
#define vec_ensure(v, n)      \
	((n) <= (v)->count || \
	 vec_extend(&(v)->items, &(v)->count, &(v)->capacity, (n), sizeof(*(v)->items)))

#define vec_deinit(v) (free((v)->items), (v)->items = NULL, (v)->count = (v)->capacity = 0)

#define vec_sort(v, compare) \
	((v)->count ? qsort((v)->items, (v)->count, sizeof(*(v)->items), compare) : (void)0)

#define vec_for_each(v, item) \
	for (__auto_type item = (v)->items; item && item < (v)->items + (v)->count; item++)

/* A guard for a local array: `scoped_vec VEC(int) numbers = { 0 };`. */
#define scoped_vec __attribute__((cleanup(vec_release)))
void vec_release(void *vec);
