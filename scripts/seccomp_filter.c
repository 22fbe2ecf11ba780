/*
 * Prints the sandbox's filter as C initializers, which use the variable own_pid. It is compiled
 * during the build because libseccomp's compiler can crash or spin when an allocation fails.
 */
#include <errno.h>
#include <linux/filter.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/util.h"

#define OWN_PID 0x7ace7ace /* No other constant of the filter has this value. */

/* clang-format off */
static const int allowed[] = {
	/* Descriptors. The C library's fstat() is newfstatat. */
	SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_pwrite64, SYS_lseek, SYS_close,
	SYS_dup, SYS_dup2, SYS_dup3, SYS_fcntl, SYS_fstat, SYS_newfstatat, SYS_fdatasync, SYS_fsync,
	SYS_ftruncate, SYS_fadvise64, SYS_recvmsg, SYS_recvfrom, SYS_sendmsg, SYS_sendto,
	SYS_shutdown, SYS_socketpair, SYS_pipe2, SYS_eventfd2, SYS_memfd_create,
	/* Waiting. */
	SYS_poll, SYS_ppoll, SYS_futex, SYS_nanosleep, SYS_clock_nanosleep, SYS_sched_yield,
	SYS_wait4, SYS_setitimer, SYS_alarm, SYS_restart_syscall,
	/* Memory. */
	SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise,
	/* Threads and signals. */
	SYS_set_robust_list, SYS_rseq, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn,
	SYS_sigaltstack, SYS_exit, SYS_exit_group,
	/* Facts. */
	SYS_getpid, SYS_gettid, SYS_clock_gettime, SYS_gettimeofday, SYS_getrandom, SYS_getrusage,
	SYS_sched_getaffinity, SYS_sysinfo, SYS_uname,
};
/* clang-format on */

static int add_rules(scmp_filter_ctx filter)
{
	int result = 0;
	for (size_t i = 0; i < ARRAY_SIZE(allowed) && !result; i++)
		result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
	/* A filter cannot see clone3's flags; told that it is absent, the C library uses clone. */
	return result
		?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SYS_clone3, 0)
		?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SYS_clone, 1,
				    SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD))
		?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SYS_tgkill, 1,
				    SCMP_A0(SCMP_CMP_EQ, OWN_PID));
}

int main(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	FILE *code = tmpfile();
	if (!filter || !code || add_rules(filter) || seccomp_export_bpf(filter, fileno(code)) ||
	    fseek(code, 0, SEEK_SET))
		return EXIT_FAILURE;
	for (struct sock_filter step; fread(&step, sizeof(step), 1, code);)
		printf(step.k == OWN_PID ? "{ %u, %u, %u, own_pid },\n" : "{ %u, %u, %u, %u },\n",
		       step.code, step.jt, step.jf, step.k);
	return ferror(code) || fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
