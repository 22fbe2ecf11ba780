/* A collector's life: rounds until something ends the recording, then the ending. */
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/shortage.h"
#include "collector/state.h"
#include "tracer.skel.h"

#define ROUND_INTERVAL (100 * MSEC)
#define ROUND_GAP (300 * USEC) /* The least time between rounds, however often it is woken. */
#define SETTLE_TIME MSEC       /* For records that were being written to be whole. */
#define ABANDON_WAIT (3 * SEC) /* For the writer, once nobody waits for the result. */

struct run {
	struct collector *collector;
	VEC(int) pidfds;
	size_t exited;
	uint64_t deadline, chores_time;
	char reason[128];	 /* Why the recording ends; empty while it goes on. */
	uint64_t abandoned_time; /* When the daemon went, or 0. */
	bool unfinished;	 /* The writer was told to leave out the end mark. */
	bool writer_done;
};

static void end_because(struct run *run, const char *reason)
{
	if (!*run->reason)
		snprintf(run->reason, sizeof(run->reason), "%s", reason);
}

static void unwatch(struct run *run, int fd)
{
	epoll_ctl(run->collector->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

/* The request, such as a snapshot's, comes after every record from before it. */
static struct tracer_error *pass_to_writer(struct collector *collector, struct message *request)
{
	for_each_active_source(collector, source)
		if (source->ops->flush)
			source->ops->flush(collector, source->state);
	uint64_t asked = now_ns();
	bool emptied;
	usleep(SETTLE_TIME / USEC);
	TRY(drain_round(collector, true, &emptied));
	if (emptied)
		queue_publish(&collector->queue, collector->watermark = asked);
	json_object_set_new(request->body, "time", json_integer((json_int_t)asked));
	return message_offer(collector->writer_fd, request);
}

static struct tracer_error *hear_daemon(struct run *run)
{
	struct collector *collector = run->collector;
	scoped_message message = { 0 };
	TRY(message_receive(collector->recording->control_fd, &message));
	if (!message.body) {
		unwatch(run, collector->recording->control_fd);
		run->abandoned_time = now_ns();
		end_because(run, "abandoned");
	} else if (!strcmp(message_type(&message), "stop")) {
		end_because(run, "stopped");
	} else if (!*run->reason) {
		return pass_to_writer(collector, &message);
	}
	return NULL;
}

static struct tracer_error *hear_writer(struct run *run)
{
	struct collector *collector = run->collector;
	scoped_message message = { 0 };
	TRY(message_receive(collector->writer_fd, &message));
	if (!message.body)
		return tracer_error_create(-EPIPE, "the writer died; the trace is unfinished");
	TRY(message_error(&message));
	const char *type = message_type(&message);
	if (!strcmp(type, "stop")) {
		end_because(run, message_string(&message, "reason"));
		return NULL;
	}
	run->writer_done = !strcmp(type, "finished");
	/* A daemon that could not send "stop" still listens, and would take this for success. */
	if (run->writer_done && run->unfinished)
		return NULL;
	return message_offer(collector->recording->control_fd, &message);
}

static struct tracer_error *hear(struct run *run, const struct epoll_event *event)
{
	int fd = event->data.fd;
	if (fd == run->collector->recording->control_fd)
		return hear_daemon(run);
	if (fd == run->collector->writer_fd)
		return hear_writer(run);
	vec_for_each(&run->pidfds, pidfd) {
		if (fd == *pidfd) {
			unwatch(run, fd);
			run->exited++;
		}
	}
	return NULL;
}

static struct tracer_error *wait_and_hear(struct run *run, uint64_t timeout)
{
	struct epoll_event events[16];
	int count = epoll_wait(run->collector->epoll_fd, events, ARRAY_SIZE(events),
			       (int)howmany(timeout, MSEC));
	if (count < 0 && errno != EINTR)
		return tracer_error_create(errno, "wait for events");
	for (int i = 0; i < count && !run->writer_done; i++)
		TRY(hear(run, &events[i]));
	return NULL;
}

static struct tracer_error *watch_for_the_end(struct run *run)
{
	struct collector *collector = run->collector;
	const struct recording *recording = collector->recording;
	vec_for_each(&recording->pids, pid) {
		scoped_fd pidfd = (int)syscall(SYS_pidfd_open, *pid, 0);
		if (pidfd < 0 && errno_is_shortage(errno))
			return tracer_error_create(errno, "watch process %u", *pid);
		if (pidfd < 0) {
			run->exited++;
			continue;
		}
		TRY(collector_watch(collector, pidfd));
		if (!vec_push(&run->pidfds, pidfd))
			return tracer_error_nomem();
		(void)take_fd(pidfd);
	}
	uint64_t duration = recording_number(recording, "duration");
	run->deadline = duration ? collector->start_time + duration : UINT64_MAX;
	if (now_ns() > run->deadline)
		collector_warn(
			collector,
			"attaching took %.2f s, which is more than -d and all that the trace "
			"covers; ask for longer",
			(double)(now_ns() - collector->start_time) / SEC);
	TRY(collector_watch(collector, recording->control_fd));
	return collector_watch(collector, collector->writer_fd);
}

static void check_for_the_end(struct run *run, uint64_t now)
{
	const struct collector *collector = run->collector;
	const struct recording *recording = collector->recording;
	if (now >= run->deadline)
		end_because(run, "duration");
	if (!recording->pids.count && !recording->tids.count)
		return;
	/* Exit records can be lost, and pidfds tell nothing of threads or of dropped tasks. */
	bool dormant = recording_flag(recording, "from_exec") && !collector->processes.count;
	if ((!recording->tids.count && run->exited == recording->pids.count) ||
	    (!dormant && !targets_remain(collector)))
		end_because(run, "exited");
}

static struct tracer_error *record_until_the_end(struct run *run)
{
	struct collector *collector = run->collector;
	for (uint64_t last = now_ns(); !*run->reason;) {
		bool emptied;
		TRY(drain_round(collector, false, &emptied));
		TRY(shortage_error());
		uint64_t now = now_ns();
		cpus_follow_hotplug(collector, now);
		if (now - run->chores_time >= SEC) {
			run->chores_time = now;
			programs_count_missed_runs(collector);
			targets_forget_dead(collector, now);
		}
		check_for_the_end(run, now);
		if (*run->reason)
			break;
		if (now - last < ROUND_GAP)
			usleep(ROUND_GAP / USEC);
		last = now;
		uint64_t next =
			MIN(collector->published_time + collector->round_interval, run->deadline);
		TRY(wait_and_hear(run, emptied ? next - MIN(next, now) : MSEC));
	}
	return NULL;
}

static bool waited_too_long(const struct run *run)
{
	return run->abandoned_time && now_ns() - run->abandoned_time > ABANDON_WAIT;
}

static struct tracer_error *end_recording(struct run *run)
{
	struct collector *collector = run->collector;
	bool emptied;
	__atomic_store_n(&collector->bpf->bss->recording_stopped, 1, __ATOMIC_SEQ_CST);
	collector->stop_time = now_ns();
	perf_groups_stop(collector);
	TRY(drain_round(collector, true, &emptied));
	for_each_active_source(collector, source)
		if (source->ops->stop)
			source->ops->stop(collector, source->state);
	TRY(collector_iterate(collector, collector->bpf->progs.last_usage));
	programs_count_missed_runs(collector);
	for (;;) {
		TRY(drain_round(collector, true, &emptied));
		if (emptied || waited_too_long(run))
			break;
		/* A stalled writer must not keep the hooks in place. */
		programs_detach(collector);
		usleep(1000);
		TRY(wait_and_hear(run, 0));
	}
	TRY(shortage_error());
	run->unfinished = run->abandoned_time;
	TRY(message_post(collector->writer_fd, "end",
			 json_pack("{sssbsI}", "reason", run->reason, "whole", !run->unfinished,
				   "time", (json_int_t)collector->stop_time)));
	/* This can take tens of milliseconds, in which the writer finishes the file. */
	programs_detach(collector);

	/* What sources watch may stay readable from here on. */
	close_if_open(&collector->epoll_fd);
	collector->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	TRY(collector_watch(collector, collector->writer_fd));
	if (!run->abandoned_time)
		TRY(collector_watch(collector, collector->recording->control_fd));
	while (!run->writer_done && !waited_too_long(run))
		TRY(wait_and_hear(run, SEC));
	if (run->unfinished || !run->writer_done)
		return tracer_error_create(
			-EPIPE, "the daemon lost the recording; the trace is unfinished");
	return NULL;
}

static struct tracer_error *record(struct run *run)
{
	struct collector *collector = run->collector;
	TRY(collector_start(collector));
	TRY(watch_for_the_end(run));
	TRY(message_post(collector->recording->control_fd, "started",
			 json_pack("{sI}", "processes", (json_int_t)collector->processes.count)));
	TRY(message_post(collector->writer_fd, "begin",
			 json_pack("{sI}", "time", (json_int_t)collector->start_time)));
	/* A writer that is stuck on its output must not stop the rounds. */
	fcntl(collector->writer_fd, F_SETFL, O_NONBLOCK);
	TRY(record_until_the_end(run));
	return end_recording(run);
}

/* The writer's own account of a failure is better than the broken socket that it leaves. */
static struct tracer_error *prefer_writers_error(struct collector *collector,
						 struct tracer_error *err)
{
	struct pollfd ready = { .fd = collector->writer_fd, .events = POLLIN };
	while (poll(&ready, 1, 0) > 0) {
		scoped_message message = { 0 };
		struct tracer_error *failure = message_receive(collector->writer_fd, &message);
		bool reset = failure && tracer_error_errno(failure) == ECONNRESET;
		tracer_error_destroy(failure);
		if (!message.body && !reset)
			break;
		if ((failure = message_error(&message))) {
			tracer_error_destroy(err);
			return failure;
		}
	}
	return err;
}

int collector_main(struct recording *recording)
{
	prctl(PR_SET_NAME, "tracer-collect");
	scoped_free struct collector *collector = calloc(1, sizeof(*collector));
	if (!collector) {
		message_post_error(recording->control_fd, tracer_error_nomem());
		return EXIT_FAILURE;
	}
	collector->recording = recording;
	collector->round_interval = ROUND_INTERVAL;
	collector->stop_time = UINT64_MAX;
	collector->epoll_fd = collector->writer_fd = -1;
	collector->queue.memory = collector->queue.doorbell = -1;
	struct run run = { .collector = collector };
	struct tracer_error *err = record(&run);
	if (err)
		message_post_error(recording->control_fd, prefer_writers_error(collector, err));

	vec_for_each(&run.pidfds, pidfd)
		close(*pidfd);
	vec_deinit(&run.pidfds);
	collector_deinit(collector);
	/* It leaves by itself within seconds of its socket's closing. */
	if (collector->writer_pid > 0)
		waitpid(collector->writer_pid, NULL, 0);
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}
