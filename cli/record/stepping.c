#include "record/stepping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/io.h"
#include "control/message.h"
#include "wire/insn_records.h"

#define TICK_US 50000
#define ARGUMENTS_LIMIT (8 * MIB)

static volatile sig_atomic_t stop;

static void on_signal(int number)
{
	stop |= number != SIGALRM;
}

/* The ticks end waits, so that no request to stop is missed and an idle run is written. */
static void signals_catch(pid_t parent)
{
	static const int caught[] = { SIGALRM, SIGTERM, SIGINT, SIGHUP, SIGQUIT };
	sigset_t blocked;
	sigfillset(&blocked);
	for (size_t i = 0; i < ARRAY_SIZE(caught); i++) {
		sigaction(caught[i], &(struct sigaction){ .sa_handler = on_signal }, NULL);
		sigdelset(&blocked, caught[i]);
	}
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, TICK_US }, { 0, TICK_US } }, NULL);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	stop |= getppid() != parent;
}

static struct tracer_error *ring_map(int fd, struct user_ring **ret)
{
	struct user_ring_shape shape = INSN_RING_SHAPE;
	void *ring = mmap(NULL, user_ring_size(&shape), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED)
		return tracer_error_create(errno, "map the ring of instructions");
	*ret = ring;
	return NULL;
}

/* Takes the process out of reach of what kills the client by its name or its command line. */
static void name_change(const char *name)
{
	prctl(PR_SET_NAME, name);
	scoped(buf_deinit) struct buf line = { 0 };
	tracer_error_destroy(read_file_at(AT_FDCWD, "/proc/self/cmdline", ARGUMENTS_LIMIT, &line));
	memset(program_invocation_name, 0, line.size);
	snprintf(program_invocation_name, line.size, "%s", name);
}

/* Only root may be spared by the out-of-memory killer. */
static void oom_kill_forbid(void)
{
	scoped_fd fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	if (fd >= 0)
		(void)!write(fd, "-1000", strlen("-1000"));
}

static _Noreturn void stepper_main(const struct stepper_options *options, int socket,
				   pid_t watchdog)
{
	name_change("tracer-stepper");
	signals_catch(watchdog);
	struct stepper *stepper;
	struct tracer_error *err = stepper_attach(options, &stepper);
	if (err)
		message_post_error(socket, err);
	close(socket);
	stepper_run(stepper);
	_exit(0);
}

static _Noreturn void watchdog_main(struct stepper_options *options, int ring_fd, int socket,
				    pid_t client)
{
	setsid();
	oom_kill_forbid();
	signals_catch(client);
	options->stop = &stop;
	struct tracer_error *err =
		ring_map(ring_fd, &options->ring) ?: stepper_ledger_create(&options->ledger);
	/* The daemon, and whoever reads the output, must see the client's descriptors close. */
	close_range(0, (unsigned)socket - 1, 0);
	close_range((unsigned)socket + 1, ~0u, 0);

	pid_t watchdog = getpid(), stepper = err ? -1 : fork();
	if (!stepper)
		stepper_main(options, socket, watchdog);
	if (stepper < 0) {
		message_post_error(socket, err ?: tracer_error_create(errno, "start the stepper"));
		_exit(1);
	}
	name_change("step-watchdog");
	close(socket);
	stepper_keep(options, stepper);
	_exit(0);
}

struct tracer_error *stepping_start(struct stepper_options options, int ring_fd, pid_t *ret)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return tracer_error_create(errno, "create a socket");
	scoped_fd socket = ends[0];
	pid_t client = getpid(), worker = fork();
	if (!worker)
		watchdog_main(&options, ring_fd, ends[1], client);
	close_if_open(&ends[1]);
	if (worker < 0)
		return tracer_error_create(errno, "start the stepper");
	*ret = worker;
	scoped_message reply = { 0 };
	TRY(message_receive(socket, &reply));
	return message_error(&reply);
}

void stepping_stop(pid_t *worker)
{
	if (!*worker)
		return;
	kill(*worker, SIGTERM);
	while (waitpid(*worker, NULL, 0) < 0 && errno == EINTR)
		continue;
	*worker = 0;
}
