/* Takes hold of threads: a process's, or those that a killed stepper has left behind. */
#include <fcntl.h>

#include "base/util.h"
#include "insn/stepper/state.h"
#include "sys/procfs.h"

/* Gives 0 or an errno. */
static int thread_seize(struct stepper *stepper, struct thread *thread)
{
	if (!thread)
		return ENOMEM;
	long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT |
		       (stepper->options.only_tid ? 0 : PTRACE_O_TRACECLONE) |
		       (stepper->options.children ? PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK : 0);
	if (!thread_request(thread, PTRACE_SEIZE, 0, (uintptr_t)options)) {
		thread_request(thread, PTRACE_INTERRUPT, 0, 0);
		return 0;
	}
	int failure = errno;
	thread_remove(stepper, thread);
	return failure;
}

/* A thread that refuses is ending, or is ours already by its birth. */
static struct tracer_error *threads_seize(struct stepper *stepper)
{
	uint32_t pid = stepper->options.pid, only = stepper->options.only_tid;
	int failure = only ? thread_seize(stepper, thread_add(stepper, pid, only)) : ESRCH;
	for (size_t known = SIZE_MAX; !only && known != stepper->threads.count;) {
		known = stepper->threads.count;
		scoped_vec struct id_list list = { 0 };
		TRY(procfs_threads(pid, &list));
		vec_for_each(&list.ids, tid)
			if (!map_get(&stepper->threads, *tid))
				failure = thread_seize(stepper, thread_add(stepper, pid, *tid));
	}
	return stepper->threads.count ? NULL
				      : tracer_error_create(failure, "attach to process %u", pid);
}

struct tracer_error *stepper_check(uint32_t pid)
{
	uint32_t tracer = procfs_status_id(pid, "TracerPid", 0);
	if (tracer)
		return tracer_error_create(-EBUSY,
					   "process %u is already traced by process %u; end that "
					   "debugger or tracer first",
					   pid, tracer);
	scoped_fd fd = thread_proc_open(pid, "mem", O_RDWR);
	if (fd < 0 && (errno == EACCES || errno == EPERM))
		return tracer_error_create(-EPERM,
					   "no permission to single-step process %u; use sudo, or "
					   "see the sysctl kernel.yama.ptrace_scope",
					   pid);
	return NULL;
}

/* The packer cannot fail, and to die in mid-step would kill the process too: so wait for memory. */
static void *allocate(size_t size)
{
	void *memory;
	while (!(memory = calloc(1, size ?: 1)))
		sleep(1);
	return memory;
}

static struct stepper *stepper_create(const struct stepper_options *options)
{
	struct stepper *stepper = allocate(sizeof(*stepper));
	stepper->options = *options;
	/* Outside a function there is no stop before an exec, to let a privileged program go at. */
	if (options->only_tid || (options->entries.count && geteuid()))
		stepper->options.children = false;
	struct packer *packer = &stepper->packer;
	packer->producer = (struct user_ring_producer){
		.ring = options->ring,
		.tid = (uint32_t)getpid(),
		.patience_ns = UINT64_MAX,
	};
	packer->allocate = allocate;
	packer->every = options->every;
	packer->insns_left = options->max_insns;
	packer->next_id = options->first_block_id;
	packer->pagemap_fd = stepper->step.memory_fd = -1;
	packer_restart(packer, options->pid);
	stepper->step.packer = packer;
	return stepper;
}

struct tracer_error *stepper_attach(const struct stepper_options *options, struct stepper **ret)
{
	struct stepper *stepper = *ret = stepper_create(options);
	stepper->cpu = sched_getcpu();
	cpu_set_t here;
	CPU_ZERO(&here);
	CPU_SET(stepper->cpu, &here);
	sched_setaffinity(0, sizeof(here), &here);

	struct tracer_error *err = threads_seize(stepper);
	if (err)
		stepper_leave(stepper, NULL);
	return err;
}

void stepper_clean_up(const struct stepper_options *options)
{
	struct stepper *stepper = stepper_create(options);
	stepper_leave(stepper, "the stepper was killed, and its last instructions are lost");
	for (size_t i = 0; i < options->ledger->count; i++) {
		struct thread *thread = &options->ledger->threads[i];
		struct map_entry *entry =
			thread->tid ? map_insert(&stepper->threads, thread->tid) : NULL;
		if (!entry)
			continue;
		entry->pointer = thread;
		thread->state = THREAD_FREE;
		thread_seize(stepper, thread);
	}
	for (size_t i = 0; i < options->ledger->count; i++)
		if (options->ledger->threads[i].held)
			kill((pid_t)options->ledger->threads[i].pid, SIGCONT);
	stepper_run(stepper);
}
