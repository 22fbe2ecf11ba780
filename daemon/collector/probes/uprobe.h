/* Attaches a BPF program to many places in one file: by uprobe_multi, or one perf event each. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

/* BPF_TRACE_UPROBE_MULTI, which Debian 12's headers lack. Programs must be loaded with it. */
#define ATTACH_UPROBE_MULTI 48

/* Closing one detaches, and can take a tenth of a second. */
typedef VEC(int) uprobe_links;

struct uprobe_request {
	bool multi;
	int program_fd, file_fd;
	bool on_return;
	uint32_t pid; /* 0 for every process that maps the file. */
	const uint64_t *offsets, *cookies;
	size_t count;
};

/* Whether the kernel has uprobe_multi, with a pid filter that covers all of a process's threads. */
bool uprobe_multi_works(void);

/* Returns 0 or an errno. Instructions that the kernel cannot probe are added to *refused. */
int uprobe_attach(struct uprobe_request request, uprobe_links *links, size_t *refused);
