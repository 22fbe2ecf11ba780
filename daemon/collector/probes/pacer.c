#include "collector/probes/pacer.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/sysinfo.h>

#include "base/util.h"

/* What may be spent at once after a quiet time, and what must be saved up to open a window. */
#define CREDIT_LIMIT_NS (40 * MSEC)
#define WINDOW_CREDIT_NS (12 * MSEC)
/* Of the share, what is handed out. Traps also evict the program's own lines from the caches. */
#define SPENDABLE 0.8
#define SHORTEST_NAP_NS MSEC
#define LONGEST_NAP_NS (20 * MSEC)

struct pacer {
	struct pacer_spec spec;
	pthread_t thread;
	bool started;
	int stop_fd, change_fd;
	/* The thread's. */
	int64_t credit_ns;
	uint64_t time, cost_ns;
	uint32_t windows;
};

static void credit_update(struct pacer *pacer)
{
	uint64_t now = now_ns(), cost = __atomic_load_n(pacer->spec.cost_ns, __ATOMIC_RELAXED);
	double earned = (double)(now - pacer->time) * pacer->spec.percent / 100 * SPENDABLE;
	pacer->credit_ns += (int64_t)earned - (int64_t)(cost - pacer->cost_ns);
	pacer->credit_ns = MIN(pacer->credit_ns, (int64_t)CREDIT_LIMIT_NS);
	pacer->time = now;
	pacer->cost_ns = cost;
}

static void window_publish(struct pacer *pacer, uint32_t window)
{
	__atomic_store_n(pacer->spec.window, window, __ATOMIC_RELAXED);
	eventfd_write(pacer->change_fd, 1);
}

/* A window is open only while every probe is in place. Moving them is paid for too. */
static void window_set(struct pacer *pacer, bool open)
{
	if (!open)
		window_publish(pacer, 0);
	pacer->credit_ns -= (int64_t)probes_switch(pacer->spec.probes, open);
	if (open)
		window_publish(pacer, ++pacer->windows);
}

/* False when it is time to stop. */
static bool pacer_nap(struct pacer *pacer, bool open)
{
	/* Every CPU may be spending. */
	uint64_t nap =
		open ? (uint64_t)MAX(pacer->credit_ns, 0) / (uint64_t)get_nprocs() : LONGEST_NAP_NS;
	struct timespec wait = { .tv_nsec = (long)MAX(MIN(nap, LONGEST_NAP_NS), SHORTEST_NAP_NS) };
	return ppoll(&(struct pollfd){ .fd = pacer->stop_fd, .events = POLLIN }, 1, &wait, NULL) <=
	       0;
}

static void *pacer_main(void *arg)
{
	struct pacer *pacer = arg;
	for (bool open = true; pacer_nap(pacer, open);) {
		credit_update(pacer);
		if (open ? pacer->credit_ns <= 0 : pacer->credit_ns >= (int64_t)WINDOW_CREDIT_NS)
			window_set(pacer, open = !open);
		credit_update(pacer);
	}
	return NULL;
}

struct tracer_error *pacer_create(struct collector *collector, const struct pacer_spec *spec,
				  struct pacer **ret)
{
	struct pacer *pacer = *ret = calloc(1, sizeof(*pacer));
	if (!pacer)
		return tracer_error_nomem();
	*pacer = (struct pacer){
		.spec = *spec,
		.stop_fd = eventfd(0, EFD_CLOEXEC),
		.change_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.credit_ns = CREDIT_LIMIT_NS,
		.time = now_ns(),
		.windows = *spec->window,
	};
	if (pacer->stop_fd < 0 || pacer->change_fd < 0)
		return tracer_error_create(errno, "create an eventfd");
	TRY(collector_watch(collector, pacer->change_fd));
	int failure = pthread_create(&pacer->thread, NULL, pacer_main, pacer);
	pacer->started = !failure;
	return failure ? tracer_error_create(failure, "start the thread that paces probes") : NULL;
}

bool pacer_is_open(struct pacer *pacer)
{
	eventfd_read(pacer->change_fd, &(eventfd_t){ 0 });
	return __atomic_load_n(pacer->spec.window, __ATOMIC_RELAXED);
}

void pacer_destroy(struct pacer *pacer)
{
	if (!pacer)
		return;
	if (pacer->started) {
		probes_hang_up(pacer->spec.probes);
		eventfd_write(pacer->stop_fd, 1);
		pthread_join(pacer->thread, NULL);
	}
	close_if_open(&pacer->stop_fd);
	close_if_open(&pacer->change_fd);
	free(pacer);
}
