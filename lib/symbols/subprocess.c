#include "symbols/subprocess.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/shortage.h"
#include "base/util.h"
#include "symbols/packet.h"

#define MESSAGE_LIMIT GIB
#define NO_DEADLINE UINT64_MAX

/* A message is its size in 32 bits, then its bytes. */
static bool stream_send(int fd, struct bytes body)
{
	uint32_t size = (uint32_t)body.size;
	struct iovec parts[] = { { &size, sizeof(size) }, { (void *)body.data, body.size } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL));
	/* Being stopped and continued cuts a long write short. */
	for (size_t done = 0; sent > 0;) {
		done += (size_t)sent;
		if (done < sizeof(size) || done - sizeof(size) == body.size)
			return done >= sizeof(size);
		size_t at = done - sizeof(size);
		sent = TEMP_FAILURE_RETRY(send(fd, body.data + at, body.size - at, MSG_NOSIGNAL));
	}
	return false;
}

static bool stream_read(int fd, void *data, size_t size, uint64_t deadline)
{
	for (size_t done = 0; done < size;) {
		if (deadline != NO_DEADLINE && !socket_wait(fd, deadline))
			return false;
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, size - done));
		if (got <= 0)
			return false;
		done += (size_t)got;
	}
	return true;
}

static bool stream_receive(int fd, struct buf *body, uint64_t deadline)
{
	uint32_t size;
	body->size = 0;
	if (!stream_read(fd, &size, sizeof(size), deadline) || size > MESSAGE_LIMIT ||
	    !buf_reserve(body, size) || !stream_read(fd, body->data, size, deadline))
		return false;
	body->size = size;
	return true;
}

__attribute__((noreturn)) static void worker_main(const struct subprocess_spec *spec, int fd)
{
	struct itimerval limit = { .it_value = { (time_t)(spec->cpu_limit_ns / SEC),
						 (long)(spec->cpu_limit_ns % SEC / USEC) } };
	struct buf request = { 0 }, reply = { 0 };
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (spec->confine && !spec->confine())
		_exit(1);
	while (socket_wait(fd, now_ns() + spec->idle_ns) &&
	       stream_receive(fd, &request, NO_DEADLINE)) {
		/* SIGPROF ends the process. CPU time, so that a busy machine loses no names. */
		setitimer(ITIMER_PROF, &limit, NULL);
		reply.size = 0;
		spec->serve(spec->arg, buf_bytes(&request), &reply);
		/* An answer may lack what there was no memory for, and so may all later ones. */
		if (reply.failed || shortage_error() || !stream_send(fd, buf_bytes(&reply)))
			break;
	}
	_exit(0);
}

static void close_all_but(int a, int b)
{
	int kept[] = { MIN(a, b), MAX(a, b) }, next = 0;
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
		if (kept[i] > next)
			close_range((unsigned)next, (unsigned)kept[i] - 1, 0);
		next = MAX(next, kept[i] + 1);
	}
	close_range((unsigned)next, ~0u, 0);
}

static void spawner_detach(const struct subprocess_spec *spec, int fd)
{
	close_all_but(fd, spec->keep_fd);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	prctl(PR_SET_NAME, "tracer-symbols");
	/* Ctrl-C is the caller's business, and it will want the last names afterwards. */
	sigset_t blocked;
	sigfillset(&blocked);
	sigdelset(&blocked, SIGPROF);
	signal(SIGPROF, SIG_DFL);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
}

/* Each byte that arrives asks for a new worker, and is answered with a socket to it. */
__attribute__((noreturn)) static void spawner_main(const struct subprocess_spec *spec, int fd)
{
	spawner_detach(spec, fd);
	pid_t child = 0;
	for (char byte; read(fd, &byte, 1) == 1;) {
		if (child > 0)
			kill(child, SIGKILL);
		/* One that is stuck in a file system must not hold up the next. */
		while (waitpid(-1, NULL, WNOHANG) > 0)
			continue;
		int ends[2] = { -1, -1 };
		child = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) ? -1 : fork();
		if (!child) {
			close_all_but(ends[1], spec->keep_fd);
			worker_main(spec, ends[1]);
		}
		bool answered = packet_send(fd, &byte, 1, child > 0 ? ends[0] : -1);
		close_if_open(&ends[0]);
		close_if_open(&ends[1]);
		if (!answered)
			break;
	}
	if (child > 0)
		kill(child, SIGKILL);
	while (wait(NULL) > 0)
		continue;
	_exit(0);
}

struct tracer_error *subprocess_init(struct subprocess *worker, const struct subprocess_spec *spec)
{
	*worker = (struct subprocess){ .spawner_fd = -1, .fd = -1, .wait_ns = spec->wait_ns };
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return tracer_error_create(errno, "create a socket for the symbol reader");
	scoped_fd theirs = ends[1];
	worker->spawner_fd = ends[0];
	worker->spawner = fork();
	if (worker->spawner < 0)
		return tracer_error_create(errno, "start the symbol reader");
	if (!worker->spawner)
		spawner_main(spec, theirs);
	return NULL;
}

void subprocess_deinit(struct subprocess *worker)
{
	close_if_open(&worker->fd);
	/* A child that the caller forked since may hold a copy of the descriptor. */
	shutdown(worker->spawner_fd, SHUT_RDWR);
	close_if_open(&worker->spawner_fd);
	if (worker->spawner > 0)
		TEMP_FAILURE_RETRY(waitpid(worker->spawner, NULL, 0));
}

bool subprocess_call(struct subprocess *worker, struct bytes request, struct buf *reply)
{
	char byte = 0;
	if (worker->fd < 0 && packet_send(worker->spawner_fd, &byte, 1, -1))
		packet_receive(worker->spawner_fd, &byte, 1, &worker->fd);
	if (worker->fd >= 0 && stream_send(worker->fd, request) &&
	    stream_receive(worker->fd, reply, now_ns() + worker->wait_ns))
		return true;
	close_if_open(&worker->fd);
	return false;
}
