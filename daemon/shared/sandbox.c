#include "shared/sandbox.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "sys/privileges.h"

#define PARSER_MEMORY_LIMIT (8 * GIB)

struct tracer_error *sandbox_drop_privileges(const struct credentials *client)
{
	uid_t uid = client->uid;
	gid_t gid = client->gid;
	if (!uid)
		uid = gid = privileges_own_id();
	if (!privileges_drop(uid, gid))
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
