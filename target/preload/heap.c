/*
 * Joins the recording that the environment names. The program may have been started under a seccomp
 * filter, so this makes only the system calls that the loader has made already.
 */
#include "heap.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "clock.h"
#include "target/common/unseen.h"
#include "wire/heap_records.h"

extern void *main_stack_top __asm__("__libc_stack_end");

bool heap_connected;

static int cpu_get(unsigned *cpu, unsigned *node, void *unused)
{
	*cpu = (unsigned)sched_getcpu();
	return 0;
}

static void trap_stand_in(enum trap_op op, __u64 argument, void *const *frame)
{
	if (op == TRAP_HELLO)
		control_call(CONTROL_HEAP_HELLO, argument, 0);
}

/* The path is into the client's /proc/PID/fd, and may outlive it: open nothing but the ring. */
static int ring_open(const char *variable, struct stat *status)
{
	char *path;
	uint64_t inode = strtoull(variable, &path, 10);
	scoped_fd handle = *path ? open(++path, O_PATH | O_CLOEXEC) : -1;
	if (handle < 0 || fstat(handle, status) < 0 || status->st_ino != inode ||
	    !S_ISREG(status->st_mode) || status->st_nlink)
		return -1;
	return open(path, O_RDWR | O_CLOEXEC);
}

static bool session_map(const char *variable, struct hook_session *session)
{
	struct stat status;
	scoped_fd fd = ring_open(variable, &status);
	struct user_ring *ring = fd < 0 ? MAP_FAILED
					: mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE,
					       MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED || ring->magic != USER_RING_MAGIC)
		return false;
	session->ring = ring;
	session->shape = ring->shape;
	session->trap = trap_stand_in;
	if (!ring->trap[0] || RUNNING_ON_VALGRIND)
		return true;
	struct user_ring *code =
		mmap(NULL, sizeof(*ring), PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
	if (code != MAP_FAILED) {
		session->trap = (trap_fn *)code->trap;
		session->trap_is_probed = true;
	}
	return true;
}

static bool under_seccomp(void)
{
	static char status[16 * KIB];
	scoped_fd fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
	return fd < 0 || read(fd, status, sizeof(status) - 1) <= 0 ||
	       !strstr(status, "\nSeccomp:\t0");
}

/* Threads come only after the constructors, so nothing runs beside this. */
void heap_connect(void)
{
	KEEP_ERRNO;
	UNSEEN_SCOPE;
	if (!(heap_connected = environ))
		return;
	const char *ring = secure_getenv(HEAP_RING_VARIABLE);
	const char *interval = secure_getenv(HEAP_INTERVAL_VARIABLE);
	struct hook_session session = { 0 };
	if (!ring || !interval || !session_map(ring, &session))
		return;
	session.interval = strtoull(interval, NULL, 10);
	host = (struct host){
		.clock_gettime = unshifted_clock(),
		.getcpu = cpu_get,
		.main_stack_top = (uintptr_t)main_stack_top,
		.identity = mmap(NULL, sizeof(*host.identity), PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	};
	if (host.identity == MAP_FAILED)
		return;
	/* Without these, a fork that goes around libc is not noticed, and a core file is larger. */
	if (!under_seccomp()) {
		madvise(host.identity, sizeof(*host.identity), MADV_WIPEONFORK);
		madvise(session.ring, user_ring_size(&session.shape), MADV_DONTDUMP);
	}
	session.every_block = session.interval == 1;
	hook_sessions[0] = session;
	heap_thread.credit = 0;
}

void heap_code_unloaded(void)
{
	if (!hook_sessions[0].ring)
		return;
	walk_forget();
	__atomic_fetch_add(&hook_sessions[0].salt, 1, __ATOMIC_RELAXED);
}
