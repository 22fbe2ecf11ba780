/*
 * A file's probes in the kernel. Each event takes a tenth of a second to remove, so many sites
 * share one. Its program tells them apart by their place in a page, which no load address changes:
 * the sites of a group all differ in that.
 */
#pragma once

#include "shared/probe_plan.h"
#include "sys/uprobe_events.h"

/* What all of a source's files share. */
struct site_setup {
	struct uprobe_events events;
	int cookies_fd; /* The map site_cookies. */
	struct {
		int fd;
		bool on_return;
	} programs[PROBE_PROGRAM_LIMIT];
	bool threads_only;
};

struct site_group {
	uint32_t number;
	uint64_t id;
	int link; /* Keeps the program on the event. */
	probe_plan sites;
};

/* A zeroed one is empty. In the order of their programs. */
typedef VEC(struct site_group) site_groups;
typedef VEC(int) descriptors;

/* No target has the probes yet. Instructions that cannot be probed are added to *refused. */
struct tracer_error *site_groups_init(site_groups *groups, struct site_setup *setup, int file_fd,
				      const probe_plan *plan, size_t *refused);
/* Slow. Close the descriptors from site_groups_bind() first. */
void site_groups_deinit(site_groups *groups, struct site_setup *setup);

/*
 * Puts the probes into a process and all that it starts from now on, or into every process if pid
 * is 0. They stay until the descriptors are closed.
 */
struct tracer_error *site_groups_bind(const site_groups *groups, const struct site_setup *setup,
				      uint32_t pid, descriptors *fds);
