#include "shared/sandbox.h"

#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define ROOTS_WRITER "tracer"
#define NOBODY 65534
#define PARSER_MEMORY_LIMIT (8 * GIB)

/* 0 if absent. getpwnam() would load NSS modules, and crashes when an allocation fails. */
static uid_t roots_writer(void)
{
	FILE *users = fopen("/etc/passwd", "re");
	if (!users)
		return 0;
	const struct passwd *user;
	while ((user = fgetpwent(users)) && strcmp(user->pw_name, ROOTS_WRITER) != 0)
		;
	fclose(users);
	return user ? user->pw_uid : 0;
}

struct tracer_error *sandbox_drop_privileges(const struct credentials *client)
{
	uid_t uid = client->uid;
	gid_t gid = client->gid;
	if (!uid) {
		uid = roots_writer() ?: NOBODY;
		/* Its group opens the daemon's socket, which a writer has no use for. */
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

struct tracer_error *sandbox_close(void)
{
	uint32_t own_pid = (uint32_t)getpid();
	/* scripts/seccomp_filter.c has the rules. */
	struct sock_filter code[] = {
#include "seccomp_filter.inc"
	};
	struct sock_fprog filter = { ARRAY_SIZE(code), code };
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
		    SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH, &filter))
		return tracer_error_create(errno, "install the seccomp filter");
	return NULL;
}

bool sandbox_close_parser(void)
{
	/* A few kilobytes of compressed sections can claim any size. */
	setrlimit(RLIMIT_DATA, &(struct rlimit){ PARSER_MEMORY_LIMIT, PARSER_MEMORY_LIMIT });
	struct tracer_error *err = sandbox_close();
	tracer_error_destroy(err);
	return !err;
}
