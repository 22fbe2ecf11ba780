/*
 * Attaches the agent to processes and detaches it, with this program in the daemon's place.
 * Usage: agent_cycle CYCLES FATAL_STEP PID...
 * A step is a call of ptrace(), waitid() or pwrite(); with a FATAL_STEP other than 0, SIGKILL comes
 * just before that one. Prints the steps, the records that came, and the median and longest pause.
 */
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

#include "agent/agent.h"
#include "arch/arch.h"
#include "sys/memfd.h"
#include "sys/user_ring.h"
#include "wire/agent.h"

#define LISTEN_US 500

static long steps, fatal_step;
static uint64_t records;
static struct user_ring *open_ring;

static void step_take(void)
{
	if (!open_ring || ++steps != fatal_step)
		return;
	open_ring->closed = 1; /* As the writer would, which outlives a client. */
	kill(getpid(), SIGKILL);
}

#define COUNTED(type, name, parameters, arguments)            \
	type real_##name parameters __asm__("__real_" #name); \
	type wrap_##name parameters __asm__("__wrap_" #name); \
	type wrap_##name parameters                           \
	{                                                     \
		step_take();                                  \
		return real_##name arguments;                 \
	}
COUNTED(long, ptrace, (int request, pid_t pid, void *at, void *data), (request, pid, at, data))
COUNTED(int, waitid, (idtype_t type, id_t id, siginfo_t *info, int how), (type, id, info, how))
COUNTED(ssize_t, pwrite, (int fd, const void *data, size_t size, off_t at), (fd, data, size, at))

static bool record_count(void *arg, uint32_t shard, struct record *record)
{
	return ++records;
}

static struct tracer_error *ring_create(struct user_ring_reader *reader, int *ring, int *trap)
{
	TRY(user_ring_create((struct user_ring_shape){ 16, MIB, 32 * KIB }, ring));
	TRY(user_ring_reader_init(reader, *ring));
	/* The ring's own copy stays zero, so to the hooks the trap seems to have a breakpoint. */
	struct user_ring header = *reader->ring;
	struct bytes code = arch_native()->empty_function;
	memcpy(header.trap, code.data, code.size);
	return memfd_create_sealed(AGENT_TRAP_NAME,
				   (struct bytes){ (void *)&header, sizeof(header) }, trap);
}

/* A server's children come and go, but the first process must be there. */
static struct tracer_error *unless_child_is_gone(struct tracer_error *err, bool is_child)
{
	if (!err || !is_child || tracer_error_errno(err) != ESRCH)
		return err;
	tracer_error_destroy(err);
	return NULL;
}

static struct tracer_error *cycle_run(char **pids, uint64_t interval, uint64_t *pause_ns)
{
	scoped(user_ring_reader_deinit) struct user_ring_reader reader = { 0 };
	scoped_fd ring = -1;
	scoped_fd trap = -1;
	TRY(ring_create(&reader, &ring, &trap));
	open_ring = reader.ring;
	scoped(agent_recording_destroy_pointee) struct agent_recording *recording = NULL;
	TRY(agent_recording_create((struct agent_options){ ring, trap, interval }, &recording));
	for (char **pid = pids; *pid; pid++)
		TRY(unless_child_is_gone(agent_attach(recording, (uint32_t)atoi(*pid)),
					 pid > pids));
	usleep(LISTEN_US);
	user_ring_read(&reader, record_count, NULL);
	for (char **pid = pids; *pid; pid++)
		TRY(unless_child_is_gone(agent_detach(recording, (uint32_t)atoi(*pid)),
					 pid > pids));
	*pause_ns = agent_pause_ns(recording);
	return NULL;
}

static int pause_compare(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

int main(int argc, char **argv)
{
	size_t cycles = strtoul(argv[1], NULL, 10);
	fatal_step = atol(argv[2]);
	scoped_free uint64_t *pauses = calloc(cycles, sizeof(*pauses));
	for (size_t i = 0; i < cycles; i++) {
		struct tracer_error *err = cycle_run(argv + 3, i % 2 ? 4 * KIB : 1, &pauses[i]);
		if (err) {
			fprintf(stderr, "cycle %zu: %s\n", i, tracer_error_message(err));
			tracer_error_destroy(err);
			return 1;
		}
	}
	qsort(pauses, cycles, sizeof(*pauses), pause_compare);
	printf("%ld %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", steps, records, pauses[cycles / 2],
	       pauses[cycles - 1]);
	return 0;
}
