#include "sys/container.h"

#include "base/util.h"

#define HEX_ID_SIZE 64

/* What stands around the id, from a slash to the end of a component. */
static const struct pattern {
	const char *runtime, *before, *after;
	bool is_name;
} patterns[] = {
	{ "docker", "/docker-", ".scope" },
	{ "docker", "/docker/", "" },
	{ "podman", "/libpod-", ".scope" },
	{ "podman", "/libpod-", "" },
	{ "containerd", "/cri-containerd-", ".scope" },
	{ "containerd", "/nerdctl-", ".scope" },
	{ "cri-o", "/crio-", ".scope" },
	{ "cri-o", "/crio-", "" },
	{ "lxc", "/lxc.payload.", "", true },
	{ "systemd-nspawn", "/systemd-nspawn@", ".service", true },
	{ "", "/", "" },
};

static bool pattern_match(const struct pattern *pattern, const char *at, struct container_id *ret)
{
	size_t before = strlen(pattern->before), after = strlen(pattern->after);
	if (strncmp(at, pattern->before, before) != 0)
		return false;
	const char *id = at + before;
	size_t size = strcspn(id, "/");
	if (size <= after || memcmp(id + size - after, pattern->after, after) != 0)
		return false;
	size -= after;
	/* The first pattern that has found this id knows its runtime. */
	if (id == (const char *)ret->id.data ||
	    (!pattern->is_name && (size != HEX_ID_SIZE || strspn(id, "0123456789abcdef") != size)))
		return false;
	*ret = (struct container_id){ pattern->runtime,
				      { (const unsigned char *)id, size },
				      pattern->is_name };
	return true;
}

bool container_of_cgroup(const char *path, struct container_id *ret)
{
	struct container_id found = { 0 };
	for (const char *at = strchr(path, '/'); at; at = strchr(at + 1, '/'))
		for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
			if (pattern_match(&patterns[i], at, &found))
				break;
	if (found.runtime)
		*ret = found;
	return found.runtime;
}
