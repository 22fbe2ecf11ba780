/*
 * Physical addresses for a timer's samples. Only the collector can open a pagemap that shows them,
 * so it sends the writer one for each process, and the flags of all pages.
 */
#pragma once

#include "base/map.h"
#include "wire/events.h"

#define PAGES_CHANNEL "pages"

/* In the collector; pid 0 sends the flags. On any failure the addresses stay unknown. */
void pages_send(int channel, uint32_t pid);

/* In the writer. A zeroed one is empty. */
struct pages {
	struct map files; /* Descriptors by pid. */
};

void pages_receive(struct pages *pages, int channel);
/* Sets phys and page_size from where addr is now. */
void pages_locate(const struct pages *pages, uint32_t pid, struct event_access *access);
void pages_forget(struct pages *pages, uint32_t pid);
void pages_deinit(struct pages *pages);
