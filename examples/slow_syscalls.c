/*
 * Prints a trace's syscalls that took a millisecond or more, and its first sample's stack.
 *
 *	cc slow_syscalls.c $(pkg-config --cflags --libs tracer) -o slow_syscalls
 *	./slow_syscalls trace.trc [SECONDS_TO_SKIP]
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tracer.h>

static void print_stack(const struct tracer_reader *reader, const struct tracer_event *sample)
{
	struct tracer_frame frame = { .size = sizeof(frame) };
	uint64_t position = 0;
	tracer_event_number(sample, "stack", &position);
	while (tracer_reader_frame(reader, &position, &frame))
		printf("frame %s\n", frame.function);
}

static struct tracer_error *print_trace(struct tracer_reader *reader, double skip_seconds)
{
	struct tracer_filter filter = { .size = sizeof(filter), .kinds = "syscall,sample" };
	uint64_t from = tracer_reader_start_ns(reader) + (uint64_t)(skip_seconds * 1e9);
	struct tracer_error *err = tracer_reader_filter(reader, &filter);
	if (!err)
		err = tracer_reader_seek(reader, from);

	uint64_t syscalls = 0, samples = 0, nr, duration;
	const struct tracer_event *event;
	while (!err && !(err = tracer_reader_next(reader, &event)) && event) {
		if (!strcmp(tracer_event_kind(event), "sample")) {
			if (!samples++)
				print_stack(reader, event);
			continue;
		}
		syscalls++;
		if (tracer_event_number(event, "nr", &nr) &&
		    tracer_event_number(event, "duration_ns", &duration) && duration >= 1000000)
			printf("slow tid %" PRIu32 " nr %" PRIu64 " %" PRIu64 " ns\n",
			       tracer_event_tid(event), nr, duration);
	}
	printf("total %" PRIu64 " syscalls %" PRIu64 " samples %" PRIu64 " lost\n", syscalls,
	       samples, tracer_reader_lost(reader));
	if (tracer_reader_warning(reader))
		fprintf(stderr, "warning: %s\n", tracer_reader_warning(reader));
	return err;
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		fprintf(stderr, "usage: %s TRACE [SECONDS_TO_SKIP]\n", argv[0]);
		return 2;
	}
	struct tracer_reader *reader = NULL;
	struct tracer_error *err = tracer_reader_open(argv[1], &reader);
	if (!err)
		err = print_trace(reader, argc > 2 ? strtod(argv[2], NULL) : 0);
	int status = err ? 1 : 0;
	if (err)
		fprintf(stderr, "%s\n", tracer_error_message(err));
	tracer_error_destroy(err);
	tracer_reader_close(reader);
	return status;
}
