/* What sources may ask of their collector, and tell it. */
#include "collector/state.h"

#include <sys/epoll.h>
#include <sys/socket.h>

const struct recording *collector_recording(const struct collector *collector)
{
	return collector->recording;
}

uint64_t collector_stop_time(const struct collector *collector)
{
	return collector->stop_time;
}

uint64_t collector_start_time(const struct collector *collector)
{
	return collector->start_time;
}

struct tracer_error *collector_channel(struct collector *collector, const char *name, int *ret)
{
	int ends[2];
	if (!vec_reserve(&collector->channels, collector->channels.count + 1))
		return tracer_error_nomem();
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return tracer_error_create(errno, "create the %s channel", name);
	collector->channels.items[collector->channels.count++] = (struct channel){ name, ends[1] };
	*ret = ends[0];
	return NULL;
}

void collector_hasten(struct collector *collector, uint64_t interval_ns)
{
	collector->round_interval = MIN(collector->round_interval, MAX(interval_ns, MSEC));
}

struct tracer_error *collector_watch(struct collector *collector, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };
	if (epoll_ctl(collector->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
		return tracer_error_create(errno, "watch a descriptor");
	return NULL;
}

void collector_publish_soon(struct collector *collector)
{
	collector->published_time = 0;
}

void collector_lost(struct collector *collector, const char *what, const char *cure, uint64_t count)
{
	vec_for_each(&collector->losses, loss) {
		if (loss->what == what && loss->cure == cure) {
			loss->count += count;
			return;
		}
	}
	/* Without memory for its name, a loss is still counted. */
	if (!vec_push(&collector->losses, (struct pending_loss){ what, cure, count }))
		collector->losses.items[0].count += count;
}
