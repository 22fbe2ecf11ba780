/*
 * inject DIRECTORY ROLE KIND MODE N COMMAND...
 *
 * Runs a command with one fault planned (see plan.h), follows it and its descendants with ptrace
 * until all have ended, and writes what happened to DIRECTORY/report. ptrace reaches the calls that
 * libraries make for themselves, and sees every process die. Other programs than Tracer's and the
 * command itself are let go at their exec.
 */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <libgen.h>
#include <seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/util.h"
#include "calls.h"

#define HANG_SECONDS 30
#define TASK_LIMIT 1024
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define OPTIONS                                                                                   \
	(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | \
	 PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL)

struct task {
	pid_t tid; /* 0 in a free slot. */
	char program[ROLE_SIZE / 2];
	unsigned forks;
	bool thread;
	bool placed;  /* Its parent's stop has said what it is. */
	bool waiting; /* It stopped before that. */
	int errnum;   /* For the call that it is in. */
};

struct run {
	struct plan *plan;
	FILE *report;
	pid_t root;
	int root_status;
	struct task tasks[TASK_LIMIT];
};

static volatile sig_atomic_t overdue;

static void on_alarm(int number)
{
	overdue = true;
	alarm(1);
}

static struct task *task_get(struct run *run, pid_t tid)
{
	struct task *vacant = NULL;
	for (struct task *task = run->tasks; task < run->tasks + TASK_LIMIT; task++) {
		if (task->tid == tid)
			return task;
		if (!task->tid && !vacant)
			vacant = task;
	}
	if (!vacant)
		errx(EXIT_FAILURE, "too many tasks");
	*vacant = (struct task){ .tid = tid };
	return vacant;
}

static const char *task_role(const struct task *task)
{
	static char role[ROLE_SIZE];
	snprintf(role, sizeof(role), "%s:%u", task->program, task->forks);
	return role;
}

static void task_resume(struct run *run, struct task *task, int signal)
{
	const struct plan *plan = run->plan;
	bool watched = plan->kind != FAULT_ALLOCATION && !strcmp(task_role(task), plan->role) &&
		       (!plan->failed || plan->mode == MODE_ONWARD || task->errnum);
	ptrace(watched ? PTRACE_SYSCALL : PTRACE_CONT, task->tid, 0, signal);
}

static void on_syscall(struct run *run, struct task *task)
{
	struct __ptrace_syscall_info info;
	if (ptrace(PTRACE_GET_SYSCALL_INFO, task->tid, sizeof(info), &info) <= 0)
		return;
	if (info.op == PTRACE_SYSCALL_INFO_EXIT && task->errnum)
		ptrace(PTRACE_POKEUSER, task->tid, offsetof(struct user, regs.rax),
		       -(long)task->errnum);
	task->errnum = 0;
	if (info.op != PTRACE_SYSCALL_INFO_ENTRY || !run->plan->loaded)
		return;
	int errnum = call_errno(run->plan->kind, info.entry.nr, info.entry.args);
	uint64_t site =
		info.instruction_pointer * 1000003 + info.stack_pointer * 509 + info.entry.nr;
	enum verdict verdict = errnum ? plan_judge(run->plan, site) : VERDICT_PASS;
	if (verdict == VERDICT_PASS)
		return;
	task->errnum = errnum;
	ptrace(PTRACE_POKEUSER, task->tid, offsetof(struct user, regs.orig_rax), -1L);
	if (verdict == VERDICT_FAIL_FIRST) {
		scoped_free char *name =
			seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, (int)info.entry.nr);
		fprintf(run->report, "fault %s %s(%#lx,%#lx,%#lx)\n", task_role(task), name ?: "?",
			info.entry.args[0], info.entry.args[1], info.entry.args[2]);
	}
}

static void on_birth(struct run *run, const struct task *parent, bool thread)
{
	unsigned long tid;
	if (ptrace(PTRACE_GETEVENTMSG, parent->tid, 0, &tid) < 0)
		return;
	struct task *child = task_get(run, (pid_t)tid);
	memcpy(child->program, parent->program, sizeof(child->program));
	child->forks = parent->forks + !thread;
	child->thread = thread;
	child->placed = true;
	if (child->waiting)
		task_resume(run, child, 0);
}

/* False if the new program is none of ours. */
static bool on_exec(struct run *run, struct task *task)
{
	char link[64], path[PATH_MAX] = "";
	snprintf(link, sizeof(link), "/proc/%d/exe", task->tid);
	if (readlink(link, path, sizeof(path) - 1) < 0)
		return false;
	/* A writer is tracerd again, and keeps its place in the family. */
	if (strcmp(task->program, "tracerd") != 0)
		task->forks = 0;
	snprintf(task->program, sizeof(task->program), "%s", basename(path));
	return task->tid == run->root || !strcmp(task->program, "tracerd") ||
	       !strcmp(task->program, "tracectl");
}

static void report_descriptors(struct run *run, const struct task *task)
{
	/* A process of the daemon's that fails exits where it stands. */
	unsigned long status = 0;
	ptrace(PTRACE_GETEVENTMSG, task->tid, 0, &status);
	if (status && !strcmp(task->program, "tracerd"))
		return;
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/fd", task->tid);
	DIR *directory = opendir(path);
	if (!directory)
		return;
	fprintf(run->report, "open %s", task_role(task));
	for (struct dirent *entry; (entry = readdir(directory));) {
		char target[PATH_MAX] = "";
		if (readlinkat(dirfd(directory), entry->d_name, target, sizeof(target) - 1) > 0)
			fprintf(run->report, " %.*s", (int)strcspn(target, " "), target);
	}
	fputc('\n', run->report);
	closedir(directory);
}

static void on_stop(struct run *run, struct task *task, int status)
{
	int event = status >> 16, signal = WSTOPSIG(status);
	if (!task->placed && event != PTRACE_EVENT_EXIT) {
		task->waiting = true;
		return;
	}
	if (signal == SYSCALL_STOP) {
		on_syscall(run, task);
	} else if (event >= PTRACE_EVENT_FORK && event <= PTRACE_EVENT_CLONE) {
		on_birth(run, task, event == PTRACE_EVENT_CLONE);
	} else if (event == PTRACE_EVENT_EXIT && !task->thread) {
		report_descriptors(run, task);
	} else if (event == PTRACE_EVENT_EXEC && !on_exec(run, task)) {
		ptrace(PTRACE_DETACH, task->tid, 0, 0);
		task->tid = 0;
		return;
	}
	task_resume(run, task, event || signal == SYSCALL_STOP ? 0 : signal);
}

/* A parent that is killed as it forks never says what its child is. */
static void release_orphans(struct run *run)
{
	for (struct task *task = run->tasks; task < run->tasks + TASK_LIMIT; task++) {
		if (task->tid && task->waiting && !task->placed) {
			task->placed = true;
			task_resume(run, task, 0);
		}
	}
}

static void on_end(struct run *run, struct task *task, int status)
{
	if (!task->thread && WIFSIGNALED(status) && !overdue)
		fprintf(run->report, "killed %s %s\n", task_role(task),
			sigabbrev_np(WTERMSIG(status)));
	if (WIFSIGNALED(status))
		release_orphans(run);
	if (task->tid == run->root)
		run->root_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	task->tid = 0;
}

static void follow(struct run *run)
{
	for (;;) {
		int status;
		pid_t tid = waitpid(-1, &status, __WALL);
		if (tid > 0) {
			(WIFSTOPPED(status) ? on_stop : on_end)(run, task_get(run, tid), status);
			continue;
		}
		if (errno != EINTR)
			return;
		for (struct task *task = run->tasks; task < run->tasks + TASK_LIMIT; task++)
			if (task->tid && !task->thread && !kill(task->tid, SIGKILL))
				fprintf(run->report, "hung %s\n", task_role(task));
	}
}

static unsigned word_index(const char *word, const char *const words[3])
{
	for (unsigned i = 0; i < 3; i++)
		if (!strcmp(word, words[i]))
			return i;
	errx(EXIT_FAILURE, "%s is none of %s, %s and %s", word, words[0], words[1], words[2]);
}

static struct plan *plan_create(const char *path, char **argv)
{
	scoped_fd fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	struct plan *plan = mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (plan == MAP_FAILED || ftruncate(fd, sizeof(*plan)) < 0)
		err(EXIT_FAILURE, "%s", path);
	memset(plan, 0, offsetof(struct plan, sites));
	snprintf(plan->role, sizeof(plan->role), "%s", argv[0]);
	plan->kind = word_index(argv[1], (const char *[]){ "allocation", "write", "call" });
	plan->mode = word_index(argv[2], (const char *[]){ "once", "onward", "sites" });
	plan->nth = strtoull(argv[3], NULL, 10);
	return plan;
}

static void start(struct run *run, const char *self, const char *plan_path, char **argv)
{
	int gate[2];
	char allocator[PATH_MAX], byte;
	snprintf(allocator, sizeof(allocator), "%s-allocator.so", self);
	if (pipe2(gate, O_CLOEXEC) < 0 || (run->root = fork()) < 0)
		err(EXIT_FAILURE, "fork");
	if (!run->root) {
		setenv(PLAN_VARIABLE, plan_path, true);
		setenv("LD_PRELOAD", allocator, true);
		/* A traced child's pidfd is ready before it can be reaped, and sd-event looks once.
		 */
		setenv("SYSTEMD_PIDFD", "0", true);
		personality(ADDR_NO_RANDOMIZE);
		close(gate[1]);
		if (read(gate[0], &byte, 1) == 1)
			execv(argv[0], argv);
		err(EXIT_FAILURE, "%s", argv[0]);
	}
	task_get(run, run->root)->placed = true;
	if (ptrace(PTRACE_SEIZE, run->root, 0, OPTIONS) < 0 || write(gate[1], "", 1) != 1)
		err(EXIT_FAILURE, "ptrace");
}

int main(int argc, char **argv)
{
	static struct run run;
	char path[PATH_MAX];
	if (argc < 7)
		errx(EXIT_FAILURE, "usage: inject DIRECTORY ROLE KIND MODE N COMMAND...");
	snprintf(path, sizeof(path), "%s/report", argv[1]);
	if (!(run.report = fopen(path, "we")))
		err(EXIT_FAILURE, "%s", path);
	snprintf(path, sizeof(path), "%s/plan", argv[1]);
	run.plan = plan_create(path, argv + 2);
	start(&run, argv[0], path, argv + 6);

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
	alarm(HANG_SECONDS);
	follow(&run);
	fprintf(run.report, "%scount %lu\nfailed %lu\n", run.plan->log, run.plan->count,
		run.plan->failed);
	return fclose(run.report) ? EXIT_FAILURE : run.root_status;
}
