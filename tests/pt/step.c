/*
 * step OUTPUT LIMIT SKIP_MS PROGRAM...: the true instructions of a program, by single-stepping.
 *
 * It runs freely for SKIP_MS of CPU time, and is killed after LIMIT instructions (0: never).
 * OUTPUT gets a line for each instruction, "I tid ip length class direct next", where next is where
 * the instruction led, and at the end "M " and a line of /proc/PID/maps for each mapping.
 */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "arch/x86_64/x86.h"
#include "base/util.h"

#define THREAD_LIMIT 64

struct thread {
	pid_t tid;
	uint64_t ip;	 /* Of the instruction that is being stepped, or 0. */
	bool to_handler; /* The next stop is at a signal handler, and nothing has run. */
};

static struct thread threads[THREAD_LIMIT];
static FILE *out;
static int memory;
static uint64_t steps;

static struct thread *thread_of(pid_t tid)
{
	struct thread *thread = threads;
	while (thread->tid && thread->tid != tid)
		if (++thread == threads + THREAD_LIMIT)
			errx(1, "too many threads");
	thread->tid = tid;
	return thread;
}

static void log_step(const struct thread *thread, uint64_t next)
{
	unsigned char code[X86_MAX_LENGTH];
	struct x86_insn insn;
	ssize_t size = pread(memory, code, sizeof(code), (off_t)thread->ip);
	if (size <= 0 || !x86_decode((struct bytes){ code, (size_t)size }, &insn))
		errx(1, "no instruction at %lx", thread->ip);
	/* Each round of a string instruction is a step, but PT sees one instruction. */
	if (insn.repeated && next == thread->ip)
		return;
	fprintf(out, "I %d %lx %u %u %d %lx\n", thread->tid, thread->ip, insn.length, insn.class,
		insn.direct, next);
	steps++;
}

static void log_mappings(pid_t pid)
{
	char line[4096];
	snprintf(line, sizeof(line), "/proc/%d/maps", pid);
	scoped_file *maps = fopen(line, "re");
	while (maps && fgets(line, sizeof(line), maps))
		fprintf(out, "M %s", line);
}

/* Returns the signal to deliver. */
static int take_stop(struct thread *thread, int status)
{
	int event = status >> 16, signal = WSTOPSIG(status);
	if (event == PTRACE_EVENT_EXIT)
		log_step(thread, 0);
	if (event)
		return 0;
	uint64_t ip =
		(uint64_t)ptrace(PTRACE_PEEKUSER, thread->tid, offsetof(struct user, regs.rip));
	if (signal == SIGTRAP && thread->ip && !thread->to_handler)
		log_step(thread, ip);
	thread->ip = ip;
	thread->to_handler = signal != SIGTRAP && signal != SIGSTOP;
	return thread->to_handler ? signal : 0;
}

static pid_t launch(char **argv)
{
	/* Stepping is three times as fast with both processes on one CPU. */
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	pid_t pid = fork();
	if (!pid) {
		personality(ADDR_NO_RANDOMIZE);
		ptrace(PTRACE_TRACEME);
		execvp(argv[0], argv);
		err(127, "%s", argv[0]);
	}
	int status;
	if (waitpid(pid, &status, 0) < 0 || !WIFSTOPPED(status))
		errx(1, "the program did not start");
	ptrace(PTRACE_SETOPTIONS, pid, 0,
	       PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL);
	return pid;
}

static void run_freely(pid_t pid, uint64_t ns)
{
	clockid_t clock;
	clock_getcpuclockid(pid, &clock);
	ptrace(PTRACE_CONT, pid, 0, 0);
	while (clock_ns(clock) < ns) {
		if (waitpid(pid, NULL, WNOHANG))
			errx(1, "the program ended early");
		usleep(1000);
	}
	kill(pid, SIGSTOP);
	waitpid(pid, NULL, 0);
}

int main(int argc, char **argv)
{
	if (argc < 5 || !(out = fopen(argv[1], "we")))
		errx(2, "usage: step OUTPUT LIMIT SKIP_MS PROGRAM...");
	uint64_t limit = strtoull(argv[2], NULL, 0) ?: UINT64_MAX;
	uint64_t skip_ns = strtoull(argv[3], NULL, 0) * MSEC;
	pid_t pid = launch(argv + 4);
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	memory = open(path, O_RDONLY | O_CLOEXEC);
	if (skip_ns)
		run_freely(pid, skip_ns);
	int status = W_STOPCODE(SIGSTOP);
	for (pid_t tid = pid; tid > 0; tid = waitpid(-1, &status, __WALL)) {
		if (!WIFSTOPPED(status))
			continue;
		int signal = take_stop(thread_of(tid), status);
		if (steps >= limit || (tid == pid && status >> 16 == PTRACE_EVENT_EXIT))
			log_mappings(pid);
		if (steps >= limit)
			break;
		ptrace(PTRACE_SINGLESTEP, tid, 0, signal);
	}
	return fclose(out) != 0;
}
