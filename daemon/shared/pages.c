#include "shared/pages.h"

#include <fcntl.h>
#include <linux/kernel-page-flags.h>
#include <poll.h>

#include "control/message.h"

#define PROCESS_LIMIT 512
#define PAGEMAP_PRESENT (1ULL << 63)
#define PAGEMAP_FRAME ((1ULL << 55) - 1)

static bool channel_is(int channel, short wanted)
{
	struct pollfd state = { .fd = channel, .events = wanted };
	return poll(&state, 1, 0) > 0 && state.revents == wanted;
}

void pages_send(int channel, uint32_t pid)
{
	char path[32] = "/proc/kpageflags";
	if (pid)
		snprintf(path, sizeof(path), "/proc/%u/pagemap", pid);
	scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC);
	scoped_message message = { 0 };
	if (fd >= 0 && channel_is(channel, POLLOUT))
		tracer_error_destroy(
			message_init(&message, "pages", json_pack("{sI}", "pid", (json_int_t)pid))
				?: message_add_fd(&message, "file", fd)
				?: message_send(channel, &message));
}

void pages_forget(struct pages *pages, uint32_t pid)
{
	struct map_entry *entry = map_find(&pages->files, pid);
	if (entry)
		close((int)entry->value);
	map_remove(&pages->files, pid);
}

void pages_receive(struct pages *pages, int channel)
{
	while (channel_is(channel, POLLIN)) {
		scoped_message message = { 0 };
		tracer_error_destroy(message_receive(channel, &message));
		if (!message.fd_count)
			return;
		uint32_t pid = (uint32_t)json_integer_value(json_object_get(message.body, "pid"));
		pages_forget(pages, pid);
		struct map_entry *entry =
			pages->files.count < PROCESS_LIMIT ? map_insert(&pages->files, pid) : NULL;
		if (entry)
			entry->value = (uint64_t)message.fds[--message.fd_count];
	}
}

static bool word_read(const struct pages *pages, uint32_t pid, uint64_t index, uint64_t *ret)
{
	const struct map_entry *entry = map_find(&pages->files, pid);
	return entry && pread((int)entry->value, ret, 8, (off_t)(index * 8)) == 8;
}

void pages_locate(const struct pages *pages, uint32_t pid, struct event_access *access)
{
	uint64_t page, flags, base = (uint64_t)getpagesize();
	if (!word_read(pages, pid, access->addr / base, &page) || !(page & PAGEMAP_PRESENT) ||
	    !(page & PAGEMAP_FRAME))
		return;
	access->phys = (page & PAGEMAP_FRAME) * base + access->addr % base;
	if (!word_read(pages, 0, page & PAGEMAP_FRAME, &flags))
		return;
	/* The flags do not give the size, but a page is as aligned in memory as where it is mapped.
	 */
	uint64_t skew = access->phys ^ access->addr;
	access->page_size = base;
	/* A huge page stands for a whole table of 8-byte entries, and a giant one for a table of
	 * those. */
	uint64_t huge = base * (base / 8), giant = huge * (base / 8);
	if ((flags & (1 << KPF_THP | 1 << KPF_HUGE)) && skew % huge == 0)
		access->page_size = (flags & 1 << KPF_HUGE) && skew % giant == 0 ? giant : huge;
}

void pages_deinit(struct pages *pages)
{
	map_for_each(&pages->files, entry)
		close((int)entry->value);
	map_deinit(&pages->files);
}
