#include <sys/prctl.h>

#include "preload.h"

void control_call(enum control_op op, uint64_t argument, size_t size)
{
	KEEP_ERRNO;
	char name[16];
	if (prctl(PR_GET_NAME, name, 0, 0, 0) == 0)
		prctl(PR_SET_NAME, name, CONTROL_MAGIC | op, argument, size);
}
