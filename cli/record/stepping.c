#include "record/stepping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "client/message.h"
#include "exact/wire.h"

#define TICK_US 50000

static volatile sig_atomic_t stop;

static void on_signal(int number)
{
	stop |= number != SIGALRM;
}

/* The ticks end waits, so that no request to stop is missed and an idle run is written. */
static void signals_catch(pid_t client)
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
	stop |= getppid() != client;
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

static _Noreturn void worker_main(struct stepper_options *options, int ring_fd, int socket,
				  pid_t client)
{
	/* Out of reach of what kills the client by its group or its name. */
	setsid();
	prctl(PR_SET_NAME, "tracer-stepper");
	signals_catch(client);
	options->stop = &stop;
	struct tracer_error *err = ring_map(ring_fd, &options->ring);
	/* The daemon, and whoever reads the output, must see the client's descriptors close. */
	close_range(0, (unsigned)socket - 1, 0);
	close_range((unsigned)socket + 1, ~0u, 0);

	struct stepper *stepper = NULL;
	err = err ?: stepper_attach(options, &stepper);
	if (err)
		message_post_error(socket, err);
	close(socket);
	if (stepper)
		stepper_run(stepper);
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
		worker_main(&options, ring_fd, ends[1], client);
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
