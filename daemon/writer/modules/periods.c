/*
 * --otlp: writes each period's part of the ring into a file that the client's sender lends, and
 * never waits for it. While there is no file the period grows. See control/periods.h.
 */
#include "control/periods.h"

#include <fcntl.h>
#include <poll.h>

#include "text/safe.h"
#include "writer/sinks/ring.h"

#define WARNING_GAP (60 * SEC)

struct periods {
	int socket;
	bool sender_gone;
	int files[PERIOD_FILES]; /* Oldest first. */
	size_t file_count;

	uint64_t length, size_limit;
	uint64_t start_time;	     /* The recording's. */
	uint64_t since, since_bytes; /* Where this period began. */

	struct sending_totals totals;
	uint64_t quiet_until;
};

static void period_announce(struct periods *periods, bool is_last, struct tracer_error *err)
{
	scoped_message message = { 0 };
	json_t *fields = err ? message_error_fields(err)
			     : json_pack("{sI sb}", "start_ns", (json_int_t)periods->start_time,
					 "last", is_last);
	tracer_error_destroy(message_init(&message, err ? "error" : "period", fields)
				     ?: message_offer(periods->socket, &message));
}

static void period_written(struct writer *writer, void *arg, uint64_t bytes,
			   struct tracer_error *err)
{
	period_announce(arg, false, err);
}

static void last_period_written(struct writer *writer, void *arg, uint64_t bytes,
				struct tracer_error *err)
{
	period_announce(arg, true, err);
}

/* False if the ring is busy with other snapshots. */
static bool period_end(struct writer *writer, struct periods *periods, ring_done_fn *done)
{
	if (!ring_snapshot_since(writer, periods->since, periods->files[0], done, periods))
		return false;
	close(periods->files[0]);
	memmove(periods->files, periods->files + 1, --periods->file_count * sizeof(int));
	periods->since = writer_time(writer);
	periods->since_bytes = encoder_totals(writer_encoder(writer)).bytes;
	return true;
}

static void totals_warn(struct writer *writer, struct periods *periods, const char *heading)
{
	scoped(buf_deinit) struct buf text = { 0 };
	sending_totals_put(&text, heading, &periods->totals);
	writer_warn(writer, "%s", text_string(&text));
	periods->quiet_until = now_ns() + WARNING_GAP;
}

static void sender_hear(struct writer *writer, struct periods *periods)
{
	if (periods->sender_gone || poll(&(struct pollfd){ periods->socket, POLLIN }, 1, 0) <= 0)
		return;
	scoped_message message = { 0 };
	struct tracer_error *err =
		message_receive(periods->socket, &message) ?: message_error(&message);
	if (err || !message.body) {
		periods->sender_gone = true;
		writer_unwatch(writer, periods->socket);
		periods->totals.dropped += periods->totals.waiting;
		periods->totals.waiting = 0;
		snprintf(periods->totals.problem, sizeof(periods->totals.problem),
			 "the sender has ended%s%s", err ? ": " : "",
			 err ? tracer_error_message(err) : "");
		tracer_error_destroy(err);
		totals_warn(writer, periods, "Profiles, when this problem was seen");
	} else if (message_is(&message, "totals")) {
		periods->totals = sending_totals_unpack(message.body);
		if (*periods->totals.problem && now_ns() >= periods->quiet_until)
			totals_warn(writer, periods, "Profiles, when this problem was seen");
	} else if (periods->file_count < PERIOD_FILES) {
		int fd = fcntl(message_fd(&message, "output", 0), F_DUPFD_CLOEXEC, 0);
		if (fd >= 0)
			periods->files[periods->file_count++] = fd;
	}
}

static void periods_poll(struct writer *writer, void *state)
{
	struct periods *periods = state;
	uint64_t time = writer_time(writer);
	if (!periods->start_time)
		periods->start_time = periods->since = time;
	sender_hear(writer, periods);
	if (!time || periods->sender_gone || periods->file_count < PERIOD_FILES)
		return;
	uint64_t size = encoder_totals(writer_encoder(writer)).bytes - periods->since_bytes;
	if (time - periods->since >= periods->length || size >= periods->size_limit)
		period_end(writer, periods, period_written);
}

static void periods_finish(struct writer *writer, void *state, uint64_t time)
{
	struct periods *periods = state;
	const struct sending_totals *totals = &periods->totals;
	if (!periods->sender_gone &&
	    !(periods->file_count && period_end(writer, periods, last_period_written)))
		periods->totals.missed_ns += time - periods->since;
	/* The last is sent after the trace is closed, and a detached sender has only syslog to
	 * tell. */
	if (totals->dropped || totals->missed_ns || *totals->problem)
		totals_warn(writer, periods, "Profiles, but for the last");
	else if (!totals->sent && recording_string(writer_recording(writer), "detach"))
		writer_warn(writer,
			    "the endpoint had accepted no profile by the recording's end; if "
			    "the last is lost, the system's log says so");
}

static void periods_totals(const struct writer *writer, void *state, json_t *fields)
{
	const struct periods *periods = state;
	struct sending_totals totals = periods->totals;
	if (periods->sender_gone)
		totals.missed_ns += writer_time(writer) - periods->since;
	json_object_set_new(fields, "otlp", sending_totals_pack(&totals));
}

static struct tracer_error *periods_init(struct writer *writer, void *state, bool *active)
{
	struct periods *periods = state;
	const struct recording *recording = writer_recording(writer);
	if (!recording_string(recording, "otlp"))
		return NULL;
	periods->socket = message_fd(&recording->request, "sender", 0);
	periods->length = recording_number(recording, "otlp_period");
	/* A period ends early rather than lose its start to the ring. */
	periods->size_limit = recording_number(recording, "ring") / 2;
	if (periods->socket < 0 || !periods->size_limit ||
	    fcntl(periods->socket, F_SETFL, O_NONBLOCK) < 0)
		return tracer_error_create(-EINVAL, "\"otlp\" needs a ring, and `tracectl record`: "
						    "the daemon itself sends nothing");
	writer_watch(writer, periods->socket);
	*active = true;
	return NULL;
}

static void periods_deinit(struct writer *writer, void *state)
{
	struct periods *periods = state;
	while (periods->file_count)
		close(periods->files[--periods->file_count]);
}

static const struct module_ops periods_module = {
	.name = "periods",
	.state_size = sizeof(struct periods),
	.init = periods_init,
	.poll = periods_poll,
	.totals = periods_totals,
	.finish = periods_finish,
	.deinit = periods_deinit,
};
REGISTER(modules, periods_module);
