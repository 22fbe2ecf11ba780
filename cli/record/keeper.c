#include "record/keeper.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/io.h"
#include "sys/descriptors.h"
#include "sys/memfd.h"
#include "sys/procfs.h"

#define PASS_LIMIT 16
#define LEAST_REST_NS (20 * MSEC) /* A debugger takes longer than that to read the symbols. */
#define REST_FOR_WORK 200	  /* So looking takes at most 0.5% of a CPU. */
#define STILL_TIME_US 5000
#define LIST_AGE_NS SEC

struct tracer_error *keeper_prepare(struct keeper *keeper, struct record_session *session)
{
	keeper->client = procfs_self();
	return message_add_socket(&session->request, WITHDRAWALS_FD, &keeper->notes);
}

/* Whoever reads the client's output must see it close. Only the recording's end is to end us. */
void keeper_isolate(const struct keeper *keeper, int first, int second)
{
	setsid();
	prctl(PR_SET_NAME, "tracer-keeper");
	int kept[] = { keeper->mark, keeper->notes, first, second };
	tracer_error_destroy(close_fds_except(kept, ARRAY_SIZE(kept)));
	close_range(0, STDERR_FILENO, 0);
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	(void)!chdir("/");
}

/*
 * Appends the processes that have the code and are not in `seen`, which becomes the set of all that
 * there are. Heirs may have left the tree, so every process that is younger than we are is asked.
 */
static void carriers_find(const struct keeper *keeper, struct map *seen, struct id_list *ret)
{
	uint32_t self = procfs_self();
	uint64_t birth = procfs_stat_field(self, STAT_START_TIME);
	scoped_vec struct id_list all = { 0 };
	struct map present = { 0 };
	tracer_error_destroy(procfs_processes(&all));
	vec_for_each(&all.ids, pid) {
		map_insert(&present, *pid);
		if (map_find(seen, *pid) || *pid == self ||
		    (!map_find(&keeper->changed, *pid) &&
		     procfs_stat_field(*pid, STAT_START_TIME) < birth))
			continue;
		if (memfd_is_mapped_by(keeper->mark, *pid))
			(void)vec_push(&ret->ids, *pid);
	}
	map_deinit(seen);
	*seen = present;
}

/* 0 unless a tracer has stopped every thread; else a number that changes whenever one has run. */
static uint64_t stillness_of(uint32_t pid)
{
	scoped_vec struct id_list threads = { 0 };
	tracer_error_destroy(procfs_threads(pid, &threads));
	uint64_t switches = threads.ids.count;
	vec_for_each(&threads.ids, tid) {
		if (procfs_stat_field(*tid, STAT_STATE) != 't')
			return 0;
		switches += procfs_status_id(*tid, "voluntary_ctxt_switches", 0);
	}
	return switches;
}

/* strace, and Tracer itself as it steps. */
static bool sets_no_breakpoints(uint32_t tid)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/comm", tid);
	scoped(buf_deinit) struct buf name = { 0 };
	tracer_error_destroy(read_file_at(AT_FDCWD, path, KIB, &name));
	return name.size &&
	       !fnmatch("@(strace|tracectl|tracer-*)\n", (const char *)name.data, FNM_EXTMATCH);
}

/*
 * A sampler stops threads only for moments, unless it is kept waiting itself.
 * Another recording has the lock on its memory meanwhile.
 */
static bool is_held_by_debugger(const struct keeper *keeper, uint32_t pid, uint32_t tracer)
{
	uint64_t before = stillness_of(pid);
	if (!before || sets_no_breakpoints(tracer) ||
	    procfs_status_id(tracer, "Tgid", 0) == keeper->client)
		return false;
	usleep(STILL_TIME_US);
	scoped_fd memory = -1;
	tracer_error_destroy(procfs_lock_memory(pid, &memory));
	return memory >= 0 && stillness_of(pid) == before;
}

/* Whether the process needs no more watching. */
static bool process_guard(struct keeper *keeper, uint32_t pid)
{
	uint32_t tracer = procfs_status_id(pid, "TracerPid", 0);
	if (!tracer || !is_held_by_debugger(keeper, pid, tracer))
		return false;
	keeper->detach(keeper, pid, true);
	struct withdrawal withdrawal = { pid, keeper->what };
	send(keeper->notes, &withdrawal, sizeof(withdrawal), MSG_DONTWAIT | MSG_NOSIGNAL);
	return true;
}

void keeper_guard(struct keeper *keeper)
{
	scoped(map_deinit) struct map seen = { 0 };
	scoped_vec struct id_list watched = { 0 };
	uint64_t listed = 0, rest = 0;
	while (!keeper->await_end(keeper, (int)(rest / MSEC))) {
		bool lists = now_ns() - listed > LIST_AGE_NS;
		if (lists) {
			carriers_find(keeper, &seen, &watched);
			listed = now_ns();
		}
		uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		size_t kept = 0;
		vec_for_each(&watched.ids, pid)
			if (map_find(&seen, *pid) && !process_guard(keeper, *pid))
				watched.ids.items[kept++] = *pid;
		watched.ids.count = kept;
		rest = MAX((clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) * REST_FOR_WORK,
			   LEAST_REST_NS);
	}
}

/* A child may be born while its parent still has the code. */
bool keeper_sweep(struct keeper *keeper)
{
	scoped(map_deinit) struct map seen = { 0 };
	bool is_clean = true, found = keeper->changed.count;
	for (int pass = 0; pass < PASS_LIMIT && found; pass++) {
		scoped_vec struct id_list carriers = { 0 };
		carriers_find(keeper, &seen, &carriers);
		vec_for_each(&carriers.ids, pid)
			is_clean &= keeper->detach(keeper, *pid, false);
		found = carriers.ids.count;
	}
	return is_clean;
}
