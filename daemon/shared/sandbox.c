#include "shared/sandbox.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define ROOTS_WRITER "tracer"
#define NOBODY 65534
#define PARSER_MEMORY_LIMIT (8 * GIB)

struct tracer_error *sandbox_drop_privileges(const struct credentials *client)
{
	uid_t uid = client->uid;
	gid_t gid = client->gid;
	if (!uid) {
		/* Its group opens the daemon's socket, which a writer has no use for. */
		const struct passwd *user = getpwnam(ROOTS_WRITER);
		uid = user && user->pw_uid ? user->pw_uid : NOBODY;
		gid = NOBODY;
	}
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	if (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 ||
	    setresuid(uid, uid, uid) < 0 || syscall(SYS_capset, &header, none) < 0 ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return tracer_error_create(-errno,
					   "no permission to run the writer as user %u (%m): run "
					   "tracerd as root, outside any container",
					   uid);
	return NULL;
}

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
	int result = seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1);
	for (size_t i = 0; i < ARRAY_SIZE(allowed) && !result; i++)
		result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
	/* A filter cannot see clone3's flags; told that it is absent, the C library uses clone. */
	return result
		?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SYS_clone3, 0)
		?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SYS_clone, 1,
				    SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD))
		?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SYS_tgkill, 1,
				    SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid()));
}

struct tracer_error *sandbox_close(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	if (!filter)
		return tracer_error_nomem();
	int result = add_rules(filter) ?: seccomp_load(filter);
	seccomp_release(filter);
	return result ? tracer_error_create(-result, "install the seccomp filter") : NULL;
}

bool sandbox_close_parser(void)
{
	/* A few kilobytes of compressed sections can claim any size. */
	setrlimit(RLIMIT_DATA, &(struct rlimit){ PARSER_MEMORY_LIMIT, PARSER_MEMORY_LIMIT });
	struct tracer_error *err = sandbox_close();
	tracer_error_destroy(err);
	return !err;
}
