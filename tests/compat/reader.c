/*
 * A program of the first release: it is built against the headers beside it, and must work with
 * every later library. It prints a trace's events, or with a second argument its instructions.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tracer.h>

#define AT(type, member, offset) _Static_assert(offsetof(struct type, member) == (offset), #member)
AT(tracer_filter, pid_count, 4);
AT(tracer_filter, tid_count, 8);
AT(tracer_filter, cpu_count, 12);
AT(tracer_filter, pids, 16);
AT(tracer_filter, tids, 24);
AT(tracer_filter, cpus, 32);
AT(tracer_filter, comm, 40);
AT(tracer_filter, kinds, 48);
AT(tracer_filter, from_ns, 56);
AT(tracer_filter, to_ns, 64);
AT(tracer_frame, line, 4);
AT(tracer_frame, function, 8);
AT(tracer_frame, object, 16);
AT(tracer_frame, file, 24);
AT(tracer_frame, offset, 32);
AT(tracer_frame, inlined, 40);
AT(tracer_frame, kernel, 44);
AT(tracer_insn, pid, 8);
AT(tracer_insn, tid, 12);
AT(tracer_insn, ip, 16);
AT(tracer_insn, bytes, 24);
AT(tracer_insn, length, 32);
AT(tracer_insn, flags, 36);
AT(tracer_insn, function, 40);
AT(tracer_insn, object, 48);
AT(tracer_insn, accesses, 56);
AT(tracer_insn, access_count, 64);
AT(tracer_insn, every, 68);
AT(tracer_access, phys, 8);
AT(tracer_access, value, 16);
AT(tracer_access, size, 24);
AT(tracer_access, write, 28);
_Static_assert(sizeof(struct tracer_access) == 32, "it comes in arrays");
_Static_assert(TRACER_INSN_CALL == 1 && TRACER_INSN_RETURN == 2 && TRACER_INSN_AFTER_GAP == 4 &&
		       TRACER_INSN_AFTER_SIGNAL == 8 && !(uint32_t)~TRACER_NO_CPU,
	       "constants");

static void check(struct tracer_error *err)
{
	if (!err)
		return;
	fprintf(stderr, "%d: %s\n", tracer_error_errno(err), tracer_error_message(err));
	tracer_error_destroy(err);
	exit(1);
}

static void event_print(const struct tracer_reader *reader, const struct tracer_event *event)
{
	uint64_t number;
	size_t size;
	printf("%s", tracer_event_kind(event));
	if (tracer_event_number(event, "nr", &number))
		printf(" nr=%" PRIu64, number);
	const char *path = tracer_event_bytes(reader, event, "path", &size);
	if (path && size)
		printf(" %.*s", (int)size, path);
	struct tracer_frame frame = { .size = sizeof(frame) };
	if (tracer_event_number(event, "stack", &number))
		while (tracer_reader_frame(reader, &number, &frame))
			printf(" %s@%s", frame.function, frame.file);
	putchar('\n');
}

static void events_print(struct tracer_reader *reader)
{
	struct tracer_filter filter = { .size = sizeof(filter),
					.comm = "subject",
					.kinds = "syscall,alloc" };
	check(tracer_reader_filter(reader, &filter));
	for (const struct tracer_event *event;;) {
		check(tracer_reader_next(reader, &event));
		if (!event)
			return;
		event_print(reader, event);
	}
}

static void instructions_print(struct tracer_reader *reader)
{
	struct tracer_insn_reader *insns;
	check(tracer_insn_reader_create(reader, &insns));
	for (const struct tracer_insn *insn;;) {
		check(tracer_insn_reader_next(insns, &insn));
		if (!insn)
			break;
		printf("%s %02x", insn->function, insn->bytes[0]);
		for (uint32_t i = 0; i < insn->access_count; i++)
			printf(" %c%u=%u", "RW"[insn->accesses[i].write], insn -> accesses[i].size,
			       insn->accesses[i].value[0]);
		putchar('\n');
	}
	tracer_insn_reader_destroy(insns);
}

int main(int argc, char **argv)
{
	struct tracer_reader *reader;
	check(tracer_reader_open(argv[1], &reader));
	if (argc > 2)
		instructions_print(reader);
	else
		events_print(reader);
	int damaged = tracer_reader_warning(reader) || tracer_reader_lost(reader);
	tracer_reader_close(reader);
	return damaged;
}
