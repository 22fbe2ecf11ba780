#include "otlp/sender.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <syslog.h>

#include "control/periods.h"
#include "control/request.h"
#include "otlp/outbox.h"
#include "otlp/profiles.h"
#include "record/progress.h"
#include "sys/privileges.h"
#include "text/safe.h"

#define LAST_POSTS_TIME (5 * SEC)

struct sender {
	int socket;
	struct outbox outbox;
	int files[PERIOD_FILES]; /* The writer fills them in turn. */
	uint64_t periods;
	uint64_t from_ns;   /* Where the next profile starts. */
	uint64_t missed_ns; /* What the ring had let go before it was handed over. */
};

static struct tracer_error *file_lend(const struct sender *sender, int fd)
{
	if (ftruncate(fd, 0) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return tracer_error_create(errno, "empty a period's file");
	scoped_message message = { 0 };
	TRY(message_init(&message, "file", NULL));
	TRY(message_add_fd(&message, "output", fd));
	return message_offer(sender->socket, &message);
}

/* An event with the very time of a period's end may be yet to come, so that time is the next's. */
static struct tracer_error *period_convert(struct sender *sender, int fd, bool is_last)
{
	scoped_input input = { 0 };
	TRY(tracer_reader_open_fd(fd, &input.reader));
	tracer_reader_limit_threads(input.reader, 0);
	uint64_t start = tracer_reader_start_ns(input.reader);
	uint64_t end = tracer_reader_end_ns(input.reader);
	struct tracer_filter period = { sizeof(period), .from_ns = sender->from_ns,
					.to_ns = end - !is_last };
	if (start > sender->from_ns) {
		sender->missed_ns += start - sender->from_ns;
		outbox_note_problem(&sender->outbox, "the ring let go of it first; raise --ring");
	}
	sender->from_ns = MAX(sender->from_ns, end);
	if (period.to_ns < period.from_ns)
		return NULL;
	TRY(tracer_reader_filter(input.reader, &period));
	scoped_weights weights = { 0 };
	TRY(weights_read(&input, MEASURE_CPU, &weights));
	if (!weights.count)
		return NULL;
	scoped(buf_deinit) struct buf body = { 0 };
	TRY(otlp_put_profiles(&input, &weights, &body));
	return outbox_add(&sender->outbox, buf_bytes(&body));
}

static struct tracer_error *period_take(struct sender *sender, const struct message *message)
{
	int fd = sender->files[sender->periods++ % PERIOD_FILES];
	sender->from_ns = MAX(sender->from_ns, message_number(message, "start_ns"));
	struct tracer_error *err =
		message_error(message)
			?: period_convert(sender, fd, option_given(message->body, "last"));
	if (err) {
		sender->outbox.dropped++;
		outbox_note_problem(&sender->outbox, tracer_error_message(err));
		tracer_error_destroy(err);
	}
	return file_lend(sender, fd);
}

static struct sending_totals totals_of(const struct sender *sender, uint64_t waiting)
{
	const struct outbox *outbox = &sender->outbox;
	struct sending_totals totals = { outbox->sent, waiting, outbox->dropped,
					 sender->missed_ns };
	bytes_to_string(bytes_of_string(outbox->problem), totals.problem, sizeof(totals.problem));
	return totals;
}

/* Until the writer has gone. */
static struct tracer_error *sender_serve(struct sender *sender)
{
	for (size_t i = 0; i < PERIOD_FILES; i++)
		TRY(file_lend(sender, sender->files[i]));
	for (;;) {
		if (outbox_run(&sender->outbox, sender->socket)) {
			scoped_message message = { 0 };
			struct tracer_error *err = message_receive(sender->socket, &message);
			/* A peer that ends with messages unread resets once; its own still follow.
			 */
			if (err && tracer_error_errno(err) == ECONNRESET)
				tracer_error_destroy(err);
			else if (err || !message.body)
				return err;
			else
				TRY(period_take(sender, &message));
		}
		struct sending_totals totals = totals_of(sender, sender->outbox.bodies.count);
		scoped_message news = { 0 };
		TRY(message_init(&news, "totals", sending_totals_pack(&totals)));
		TRY(message_offer(sender->socket, &news));
	}
}

/* The recording has ended, so there is only the terminal, or else the system's log, to tell. */
static void sender_conclude(const struct sender *sender, const char *detached_name)
{
	struct sending_totals totals = totals_of(sender, 0);
	scoped(buf_deinit) struct buf text = { 0 };
	sending_totals_put(&text, "Profiles", &totals);
	if (!detached_name && sender->periods)
		progress_say("%s.", text_string(&text));
	else if (detached_name && (totals.dropped || totals.missed_ns))
		syslog(LOG_WARNING, "recording %s has ended. %s", detached_name,
		       text_string(&text));
}

/* Leaves the caller's session, descriptors and directory behind, and root's privileges. */
static struct tracer_error *sender_prepare(struct sender *sender, bool is_detached)
{
	int null = open("/dev/null", O_RDWR);
	for (int fd = 0; fd <= (is_detached ? STDERR_FILENO : STDOUT_FILENO); fd++)
		dup2(null, fd);
	sender->socket = dup2(sender->socket, STDERR_FILENO + 1);
	close_range(STDERR_FILENO + 2, ~0U, 0);
	setsid();
	prctl(PR_SET_NAME, "tracer-sender");
	/* A service manager signals every process, and the last period is still to come then. */
	signal(SIGTERM, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	if (chdir("/") < 0)
		return tracer_error_create(errno, "start the sender");
	for (size_t i = 0; i < PERIOD_FILES; i++)
		if ((sender->files[i] = memfd_create("tracer-period", MFD_CLOEXEC)) < 0)
			return tracer_error_create(errno, "create a file for the periods");
	if (!geteuid() && !privileges_drop(privileges_own_id(), privileges_own_id()))
		return tracer_error_create(errno, "give up root for sending, as user %u",
					   privileges_own_id());
	return NULL;
}

void sender_run(const json_t *options, struct endpoint *endpoint, int socket)
{
	const char *detached_name = option_string(options, "detach", NULL);
	struct sender sender = { socket,
				 { endpoint, record_option_number(options, "otlp_queue") } };
	struct tracer_error *err = sender_prepare(&sender, detached_name)
					   ?: message_post(sender.socket, "ready", NULL)
						      ?: sender_serve(&sender);
	if (err)
		message_post_error(sender.socket, err);
	close(sender.socket);
	outbox_finish(&sender.outbox, now_ns() + LAST_POSTS_TIME);
	sender_conclude(&sender, detached_name);
	_exit(EXIT_SUCCESS);
}
