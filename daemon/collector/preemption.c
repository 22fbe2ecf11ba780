/*
 * From Linux 7.0, a thread can be preempted inside a raw tracepoint's program. The kernel lets only
 * one thread a CPU into a program, so until that thread runs again it skips the program for all
 * others: a whole time slice of their syscalls, or the fork that makes a new target.
 *
 * On such a kernel, syscalls are hooked by way of perf, which keeps preemption off. The hooks of
 * fork, exec and exit need arguments that perf does not give, so each gets a spare behind it.
 */
#include "collector/preemption.h"

#include <fcntl.h>
#include <sys/utsname.h>

#include "base/io.h"
#include "collector/perf_ring.h"
#include "collector/state.h"
#include "sys/tracefs.h"
#include "tracer.skel.h"

static bool kernel_preempts_programs(void)
{
	struct utsname kernel;
	if (uname(&kernel) < 0 || strtoul(kernel.release, NULL, 10) < 7 ||
	    !strstr(kernel.version, "PREEMPT"))
		return false;
	scoped(buf_deinit) struct buf line = { 0 };
	tracer_error_destroy(read_file_at(AT_FDCWD, "/proc/cmdline", 64 * KIB, &line));
	const char *options = line.size ? (const char *)line.data : "";
	return !strstr(options, "preempt=none") && !strstr(options, "preempt=voluntary");
}

void preemption_choose_programs(struct collector *collector)
{
	if (!kernel_preempts_programs())
		return;
	struct tracer_bpf *bpf = collector->bpf;
	bpf_program__set_autoload(bpf->progs.on_fork_spare, true);
	bpf_program__set_autoload(bpf->progs.on_exec_spare, true);
	bpf_program__set_autoload(bpf->progs.on_exit_spare, true);
	bool syscalls = bpf_program__autoload(bpf->progs.on_sys_exit);
	bpf_program__set_autoload(bpf->progs.on_perf_enter, syscalls);
	bpf_program__set_autoload(bpf->progs.on_perf_exit, syscalls);
	bpf_program__set_autoload(bpf->progs.on_sys_enter, false);
	bpf_program__set_autoload(bpf->progs.on_sys_exit, false);
}

static struct tracer_error *attach_by_perf(struct collector *collector, struct bpf_program *program,
					   int tracefs, const char *id_path)
{
	scoped(buf_deinit) struct buf id = { 0 };
	TRY(read_file_at(tracefs, id_path, KIB, &id));
	if (!vec_reserve(&collector->links, collector->links.count + 1))
		return tracer_error_nomem();
	/* The program runs wherever the tracepoint fires, whichever task the event is on. */
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.config = strtoull((char *)id.data, NULL, 10) };
	scoped_fd fd = perf_open(&attr, 0, -1, -1);
	struct bpf_link *link = fd < 0 ? NULL : bpf_program__attach_perf_event(program, fd);
	if (!link)
		return tracer_error_create(errno, "attach to the syscalls' tracepoints");
	(void)take_fd(fd); /* The link's now. */
	collector->links.items[collector->links.count++] = link;
	return NULL;
}

struct tracer_error *preemption_attach_programs(struct collector *collector)
{
	struct tracer_bpf *bpf = collector->bpf;
	if (!bpf_program__autoload(bpf->progs.on_perf_exit))
		return NULL;
	scoped_fd tracefs = -1;
	TRY(tracefs_open(&tracefs));
	TRY(attach_by_perf(collector, bpf->progs.on_perf_enter, tracefs,
			   "events/raw_syscalls/sys_enter/id"));
	return attach_by_perf(collector, bpf->progs.on_perf_exit, tracefs,
			      "events/raw_syscalls/sys_exit/id");
}
