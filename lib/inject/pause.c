/* Stops threads by ptrace, and lets them go on as if nothing had happened. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/map.h"
#include "inject/state.h"
#include "sys/procfs.h"

/* Far more than a stop takes, unless a thread waits for a disk or for a crowded CPU. */
#define PATIENCE_NS (2 * SEC)
#define HARM_TRIES 100
#define HARM_WAIT_US 2000
#define CANDIDATE_LIMIT 64
#define STATUS_SIZE_LIMIT (1 * MIB)

struct pause {
	struct inject *inject;
	enum inject_scope scope;
	inject_fn *fn;
	void *arg;
	uint64_t began;
};

/* ESRCH if the thread has gone, and else why the process must be left alone. */
static struct tracer_error *thread_check(struct inject *inject, uint32_t tid)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/status", tid);
	scoped(buf_deinit) struct buf status = { 0 };
	tracer_error_destroy(read_file_at(AT_FDCWD, path, STATUS_SIZE_LIMIT, &status));
	const char *text = status.size ? (const char *)status.data : "";
	if (!*text || strstr(text, "\nState:\tZ") || strstr(text, "\nState:\tX"))
		return tracer_error_create(ESRCH, "stop thread %u", tid);
	if (!strstr(text, "\nTracerPid:\t0\n"))
		return tracer_error_create(-EBUSY, "pid %u is tracing it",
					   procfs_status_id(tid, "TracerPid", 0));
	if (strstr(text, "\nState:\tT"))
		return tracer_error_create(-EBUSY, "it is stopped");
	if (strstr(text, "_Thread_features:\tshstk"))
		return tracer_error_create(-ENOTSUP, "it has a shadow stack");
	inject->is_confined |= strstr(text, "\nSeccomp:\t2") != NULL;
	return NULL;
}

/* Consumes the error of a thread that has gone. */
static struct tracer_error *unless_gone(struct tracer_error *err)
{
	if (!err || tracer_error_errno(err) != ESRCH)
		return err;
	tracer_error_destroy(err);
	return NULL;
}

/* Orders a process's threads so that the first is the best to stop; *ret is the scope's cost. */
static struct tracer_error *threads_rank(const struct pause *pause, struct id_list *threads,
					 enum stop_cost *ret)
{
	uint32_t pid = pause->inject->pid;
	bool all = pause->scope == INJECT_ALL_THREADS;
	enum stop_cost best = STOP_HARMS, worst = STOP_COSTS_NOTHING;
	bool any = false;
	threads->ids.count = 0;
	TRY(procfs_threads(pid, threads));
	vec_for_each(&threads->ids, tid) {
		if (!all && (best == STOP_COSTS_NOTHING ||
			     (best < STOP_HARMS && tid - threads->ids.items >= CANDIDATE_LIMIT)))
			break;
		struct tracer_error *err = thread_check(pause->inject, *tid);
		if (err) {
			TRY(unless_gone(err));
			continue;
		}
		any = true;
		enum stop_cost cost = stop_cost_of(pid, *tid);
		worst = MAX(worst, cost);
		if (cost < best) {
			uint32_t first = threads->ids.items[0];
			threads->ids.items[0] = *tid;
			*tid = first;
			best = cost;
		}
	}
	*ret = all ? worst : best;
	return any ? NULL : tracer_error_create(ESRCH, "stop it");
}

static struct tracer_error *threads_choose(const struct pause *pause, struct id_list *threads)
{
	for (int tries = 0; tries < HARM_TRIES; tries++) {
		enum stop_cost cost = STOP_HARMS;
		TRY(threads_rank(pause, threads, &cost));
		if (pause->scope == INJECT_ONE_THREAD)
			threads->ids.count = 1;
		if (cost < STOP_HARMS)
			return NULL;
		usleep(HARM_WAIT_US);
	}
	return tracer_error_create(-EBUSY, "it waits in a call that a stop would cut short");
}

static struct tracer_error *thread_interrupt(struct inject *inject, uint32_t tid)
{
	if (!vec_reserve(&inject->threads, inject->threads.count + 1))
		return tracer_error_nomem();
	if (ptrace(PTRACE_SEIZE, (pid_t)tid, NULL, PTRACE_O_TRACESYSGOOD) < 0) {
		int cause = errno;
		return thread_check(inject, tid)
			       ?: tracer_error_create(cause, "stop thread %u", tid);
	}
	inject->threads.items[inject->threads.count++] = (struct held_thread){ tid };
	ptrace(PTRACE_INTERRUPT, (pid_t)tid, NULL, NULL);
	return NULL;
}

/* Every thread that was interrupted is settled, whatever becomes of the others. */
static struct tracer_error *threads_stop(struct inject *inject, const struct id_list *threads,
					 struct map *seen)
{
	struct tracer_error *failure = NULL;
	size_t kept = inject->threads.count;
	vec_for_each(&threads->ids, tid) {
		struct map_entry *entry = map_insert(seen, *tid);
		if (!failure && (!entry || !entry->value++))
			failure = entry ? unless_gone(thread_interrupt(inject, *tid))
					: tracer_error_nomem();
	}
	for (size_t i = kept; i < inject->threads.count; i++) {
		struct held_thread thread = inject->threads.items[i];
		enum stop_kind kind;
		struct tracer_error *err =
			thread_await(inject, &thread, &kind) ?: thread_settle(inject, &thread);
		if (!err || thread.stopped)
			inject->threads.items[kept++] = thread;
		if (failure)
			tracer_error_destroy(err);
		else
			failure = unless_gone(err);
	}
	inject->threads.count = kept;
	return failure;
}

static struct tracer_error *process_stop(struct pause *pause)
{
	struct inject *inject = pause->inject;
	scoped_vec struct id_list threads = { 0 };
	scoped(map_deinit) struct map seen = { 0 };
	TRY(threads_choose(pause, &threads));
	pause->began = now_ns();
	/* A thread that has not stopped yet may start another. */
	for (size_t known = SIZE_MAX; known != seen.count;) {
		known = seen.count;
		TRY(threads_stop(inject, &threads, &seen));
		threads.ids.count = 0;
		if (pause->scope == INJECT_ALL_THREADS)
			TRY(procfs_threads(inject->pid, &threads));
	}
	return inject->threads.count ? NULL : tracer_error_create(EAGAIN, "stop a thread");
}

/*
 * A detach sends the thread through the kernel's handling of signals, which restarts the system
 * call that its own registers show. A borrowed thread that is not stopped returns by itself.
 */
static void process_release(struct inject *inject)
{
	if (inject->scratch && inject->threads.items[0].stopped)
		tracer_error_destroy(
			INJECT_SYSCALL(inject, NULL, SYS_munmap, inject->scratch, getpagesize()));
	vec_for_each(&inject->threads, thread) {
		if (thread->borrowed && thread->stopped)
			ptrace(PTRACE_SETREGS, (pid_t)thread->tid, NULL, &thread->own);
		if (!inject->is_held)
			ptrace(PTRACE_DETACH, (pid_t)thread->tid, NULL, (long)thread->signal);
	}
	vec_deinit(&inject->threads);
	seccomp_release(&inject->filters);
	inject->code = inject->scratch = 0;
}

/* ptrace cannot let go of a thread that has yet to stop, but the exit of its tracer does. */
static void *pause_main(void *arg)
{
	struct pause *pause = arg;
	struct inject *inject = pause->inject;
	sigset_t others;
	sigfillset(&others);
	sigdelset(&others, SIGURG);
	pthread_sigmask(SIG_SETMASK, &others, NULL);
	/* The process must not wait for this thread's turn on a CPU. Only root can ask for that. */
	pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){ 1 });
	struct tracer_error *err = process_stop(pause) ?: pause->fn(inject, pause->arg);
	process_release(inject);
	if (pause->began)
		inject->pause_ns = MAX(inject->pause_ns, now_ns() - pause->began);
	return err;
}

/* The caller is its tracer already, and it has one thread. */
static struct tracer_error *held_run(struct inject *inject, inject_fn *fn, void *arg)
{
	if (!vec_push(&inject->threads, (struct held_thread){ inject->pid, .stopped = true }))
		return tracer_error_nomem();
	struct tracer_error *err = thread_settle(inject, inject->threads.items) ?: fn(inject, arg);
	process_release(inject);
	return err;
}

static void on_overdue(int number)
{
}

struct tracer_error *inject_paused(struct inject *inject, enum inject_scope scope, inject_fn *fn,
				   void *arg)
{
	if (inject->is_held)
		return held_run(inject, fn, arg);
	struct pause pause = { inject, scope, fn, arg };
	sigaction(SIGURG, &(struct sigaction){ .sa_handler = on_overdue }, NULL);
	inject->overdue = false;
	pthread_t tracer;
	int errnum = pthread_create(&tracer, NULL, pause_main, &pause);
	if (errnum)
		return tracer_error_create(errnum, "start a thread");
	for (uint64_t wait = PATIENCE_NS;; wait = 10 * MSEC) {
		uint64_t until = clock_ns(CLOCK_REALTIME) + wait;
		struct timespec deadline = { (time_t)(until / SEC), (long)(until % SEC) };
		void *err;
		if (!pthread_timedjoin_np(tracer, &err, &deadline))
			return err;
		__atomic_store_n(&inject->overdue, true, __ATOMIC_RELAXED);
		pthread_kill(tracer, SIGURG);
	}
}

uint64_t inject_pause_ns(const struct inject *inject)
{
	return inject->pause_ns;
}

size_t inject_thread_count(const struct inject *inject)
{
	return inject->threads.count;
}

struct inject_place inject_thread_place(const struct inject *inject, size_t index)
{
	const struct held_thread *thread = &inject->threads.items[index];
	tracee_registers onward = thread_onward(thread);
	return (struct inject_place){ thread->tid, tracee_ip(&thread->own), tracee_sp(&onward),
				      tracee_thread_pointer(&onward), tracee_ip(&onward) };
}

struct tracer_error *inject_thread_move(struct inject *inject, size_t index, uint64_t ip)
{
	struct held_thread *thread = &inject->threads.items[index];
	tracee_ip(&thread->own) = ip;
	if (ptrace(PTRACE_SETREGS, (pid_t)thread->tid, NULL, &thread->own) < 0)
		return tracer_error_create(errno, "move thread %u", thread->tid);
	return NULL;
}
