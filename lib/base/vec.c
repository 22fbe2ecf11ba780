#include "base/vec.h"

#include <string.h>

#include "base/shortage.h"
#include "base/util.h"

bool vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
	size_t grown = MAX(MAX(wanted, *capacity * 2), 4);
	void *array;
	memcpy(&array, items, sizeof(array));
	array = reallocarray(array, grown, item_size);
	if (!array) {
		shortage_note();
		return false;
	}
	memcpy(items, &array, sizeof(array));
	*capacity = grown;
	return true;
}

bool vec_extend(void *items, size_t *count, size_t *capacity, size_t wanted, size_t item_size)
{
	if (wanted > *capacity && !vec_grow(items, capacity, wanted, item_size))
		return false;
	char *array;
	memcpy(&array, items, sizeof(array));
	memset(array + *count * item_size, 0, (wanted - *count) * item_size);
	*count = wanted;
	return true;
}

void vec_release(void *vec)
{
	void *array;
	memcpy(&array, vec, sizeof(array));
	free(array);
}
