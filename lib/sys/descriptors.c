#include "sys/descriptors.h"

#include "base/util.h"

static int compare_fds(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right;
}

struct tracer_error *close_fds_except(int *kept, size_t count)
{
	qsort(kept, count, sizeof(*kept), compare_fds);
	int first = STDERR_FILENO + 1;
	for (size_t i = 0; i < count; i++) {
		if (kept[i] > first)
			close_range((unsigned)first, (unsigned)kept[i] - 1, 0);
		first = MAX(first, kept[i] + 1);
	}
	if (close_range((unsigned)first, ~0U, 0) < 0)
		return tracer_error_create(errno, "close descriptors");
	return NULL;
}
