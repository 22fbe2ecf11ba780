/* -e insn. The engines run as the client, and the writer reads their ring at this pace. */
#include <sys/timerfd.h>

#include "collector.h"

/* The Valgrind tool fills its lane of the ring in about 20 ms. */
#define ROUND_INTERVAL (5 * MSEC)

static bool insn_claims(const char *event)
{
	return !strcmp(event, "insn");
}

static struct tracer_error *insn_prepare(struct collector *collector, void *state, bool *active)
{
	int *timer = state;
	*timer = -1;
	*active = recording_wants(collector_recording(collector), "insn");
	return NULL;
}

static struct tracer_error *insn_start(struct collector *collector, void *state)
{
	static const struct itimerspec pace = { { 0, ROUND_INTERVAL }, { 0, ROUND_INTERVAL } };
	int *timer = state;
	if (!recording_flag(collector_recording(collector), "insn_hosted"))
		return NULL;
	*timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (*timer < 0 || timerfd_settime(*timer, 0, &pace, NULL) < 0)
		return tracer_error_create(errno, "create a timer");
	return collector_watch(collector, *timer);
}

static struct tracer_error *insn_drain(struct collector *collector, void *state)
{
	const int *timer = state;
	uint64_t expirations;
	if (*timer >= 0 && read(*timer, &expirations, sizeof(expirations)) < 0 && errno != EAGAIN)
		return tracer_error_create(errno, "read a timer");
	return NULL;
}

static void insn_deinit(struct collector *collector, void *state)
{
	close_if_open(state);
}

static const struct source_ops insn_source = {
	.name = "insn",
	.state_size = sizeof(int),
	.claims = insn_claims,
	.prepare = insn_prepare,
	.start = insn_start,
	.drain = insn_drain,
	.deinit = insn_deinit,
};
REGISTER(sources, insn_source);
