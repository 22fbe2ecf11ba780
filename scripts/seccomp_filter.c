/*
 * Prints the sandbox's filter for the architecture that is named, as C initializers, which use the
 * variable own_pid. It is compiled during the build because libseccomp's compiler can crash or spin
 * when an allocation fails.
 */
#include <errno.h>
#include <linux/filter.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>

#include "base/util.h"

#define OWN_PID 0x7ace7ace /* No other constant of the filter has this value. */

/* clang-format off */
static const char *const allowed[] = {
	/* Descriptors. The C library's fstat() is newfstatat. */
	"read", "readv", "pread64", "write", "writev", "pwrite64", "lseek", "close", "dup", "dup2",
	"dup3", "fcntl", "fstat", "newfstatat", "fdatasync", "fsync", "ftruncate", "fadvise64",
	"recvmsg", "recvfrom", "sendmsg", "sendto", "shutdown", "socketpair", "pipe2", "eventfd2",
	"memfd_create",
	/* Waiting. */
	"poll", "ppoll", "futex", "nanosleep", "clock_nanosleep", "sched_yield", "wait4",
	"setitimer", "alarm", "restart_syscall",
	/* Memory. */
	"brk", "mmap", "munmap", "mremap", "mprotect", "madvise",
	/* Threads and signals. */
	"set_robust_list", "rseq", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack",
	"exit", "exit_group",
	/* Facts. */
	"getpid", "gettid", "clock_gettime", "gettimeofday", "getrandom", "getrusage",
	"sched_getaffinity", "sysinfo", "uname",
};
/* clang-format on */

static int add_rules(scmp_filter_ctx filter)
{
	int result = 0;
	for (size_t i = 0; i < ARRAY_SIZE(allowed) && !result; i++)
		result = seccomp_rule_add(filter, SCMP_ACT_ALLOW,
					  seccomp_syscall_resolve_name(allowed[i]), 0);
	/* A filter cannot see clone3's flags; told that it is absent, the C library uses clone. */
	return result
		?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0)
		?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
				    SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD))
		?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(tgkill), 1,
				    SCMP_A0(SCMP_CMP_EQ, OWN_PID));
}

static int choose_architecture(scmp_filter_ctx filter, const char *name)
{
	uint32_t arch = seccomp_arch_resolve_name(name);
	if (arch == seccomp_arch_native())
		return 0;
	return seccomp_arch_add(filter, arch) ?: seccomp_arch_remove(filter, SCMP_ARCH_NATIVE);
}

int main(int argc, char **argv)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	FILE *code = tmpfile();
	if (argc != 2 || !filter || !code || choose_architecture(filter, argv[1]) ||
	    add_rules(filter) || seccomp_export_bpf(filter, fileno(code)) ||
	    fseek(code, 0, SEEK_SET))
		return EXIT_FAILURE;
	for (struct sock_filter step; fread(&step, sizeof(step), 1, code);)
		printf(step.k == OWN_PID ? "{ %u, %u, %u, own_pid },\n" : "{ %u, %u, %u, %u },\n",
		       step.code, step.jt, step.jf, step.k);
	return ferror(code) || fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
