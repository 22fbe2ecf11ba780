/* Tells a container by the names that its runtime gives to cgroups. */
#pragma once

#include "base/bytes.h"

struct container_id {
	const char *runtime; /* "docker"; "" if only the id's shape tells. */
	struct bytes id;     /* Within the path. */
	bool is_name;	     /* A person chose it. */
};

/* The innermost container on a cgroup's path. False if there is none. */
bool container_of_cgroup(const char *path, struct container_id *ret);
