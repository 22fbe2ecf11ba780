/*
 * A whole writer, given the same records with several sizes of its pool. The stacks are this
 * process's own, and each spells its sample's number in calls of left() and right().
 */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "base/io.h"
#include "shared/file_protocol.h"
#include "shared/record.h"
#include "symbols/inspection.h"
#include "symbols/packet.h"
#include "tests/unit/unit.h"
#include "wire/stack_records.h"
#include "writer/stacks/walker.h"
#include "writer/state.h"

#define DEPTH 12
#define SAMPLES (1 << DEPTH)
#define CPUS 4 /* Each runs a process of its own. */
#define FIRST_PID 5000000
#define START SEC
#define SPACING (20 * USEC)
/* The first process loses its code after this sample, in the middle of what the pool walks ahead.
 */
#define LAST_MAPPED 2101

static struct buf records;
static uintptr_t stack_end;
static struct record current; /* What the records of the sample that is being taken share. */

static void *record_add(unsigned kind, size_t size)
{
	size = ALIGN_UP(size, 8);
	ck_assert(buf_reserve(&records, size));
	struct record *record = memset(records.data + records.size, 0, size);
	records.size += size;
	*record = current;
	record->kind = (uint16_t)kind;
	record->size = (uint32_t)size;
	return record;
}

static void event_add(struct tracer_event event)
{
	event.time = current.time;
	event.pid = event.tid = current.pid;
	event.cpu = current.cpu;
	size_t size = record_size_for(&event);
	record_from_event(record_add(event.kind, size), size, &event);
}

static __attribute__((noinline)) void capture(void)
{
	static ucontext_t context;
	static const int order[] = { REG_R15, REG_R14, REG_R13, REG_R12, REG_RBP, REG_RBX };
	getcontext(&context);
	const greg_t *registers = context.uc_mcontext.gregs;
	struct raw_stack_regs *user =
		record_add(RAW_STACK_REGS, sizeof(*user) + 21 * sizeof(__u64));
	for (size_t i = 0; i < ARRAY_SIZE(order); i++)
		user->saved[i] = (__u64)registers[order[i]];
	user->saved[16] = (__u64)registers[REG_RIP];
	uintptr_t sp = user->saved[19] = (__u64)registers[REG_RSP];

	/* By a system call, since sanitizers forbid reading a stack's padding. */
	size_t size = stack_end - sp;
	struct raw_stack_memory *memory = record_add(RAW_STACK_MEMORY, sizeof(*memory) + size);
	memory->address = sp;
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	struct iovec from = { (void *)sp, size }, to = { memory->bytes, size };
	ck_assert_int_eq(process_vm_readv(getpid(), &to, 1, &from, 1, 0), size);
}

static void left(unsigned bits), right(unsigned bits);
static volatile unsigned returns; /* Keeps the calls from becoming jumps, and the two apart. */

#define DESCEND(bits) ((bits) == 1 ? capture() : ((bits) % 2 ? right : left)((bits) / 2))

static __attribute__((noinline)) void left(unsigned bits)
{
	DESCEND(bits);
	returns += 1;
}

static __attribute__((noinline)) void right(unsigned bits)
{
	DESCEND(bits);
	returns += 2;
}

static void mappings_add(bool anonymous)
{
	scoped_file *maps = fopen("/proc/self/maps", "re");
	for (char line[4096]; fgets(line, sizeof(line), maps);) {
		struct tracer_event event = { .kind = EVENT_mapping };
		char *rest, *path = strchr(line, '/');
		event.mapping.start = strtoull(line, &rest, 16);
		event.mapping.size = strtoull(rest + 1, &rest, 16) - event.mapping.start;
		event.mapping.prot = anonymous ? PROT_READ : PROT_EXEC;
		event.mapping.offset = strtoull(rest + 6, NULL, 16);
		event.mapping.path = field_span(0, path && !anonymous ? strcspn(path, "\n") : 0);
		event.heap = (unsigned char *)path;
		if (path && rest[3] == 'x')
			event_add(event);
	}
}

static __attribute__((noinline)) void records_make(void)
{
	stack_end = (uintptr_t)__builtin_frame_address(0);
	for (unsigned cpu = 0; cpu < CPUS; cpu++) {
		current = (struct record){ START, FIRST_PID + cpu, FIRST_PID + cpu, .cpu = cpu };
		mappings_add(false);
		for (unsigned number = cpu; number < SAMPLES; number += CPUS) {
			current.time = START + (number + 1) * SPACING;
			unsigned bits = SAMPLES | number;
			DESCEND(bits);
			event_add((struct tracer_event){ .kind = EVENT_sample,
							 .sample.period = number });
			if (!cpu && number == LAST_MAPPED / CPUS * CPUS)
				mappings_add(true);
		}
	}
}

/* In place of writer/confine.c. */
struct tracer_error *writer_confine(struct writer *writer)
{
	return NULL;
}

static bool awaits_helper;
static unsigned helped;

/* The linker's --wrap leads these calls here. NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(encoder_set_info) __wrap_encoder_set_info, __real_encoder_set_info;
__typeof__(walker_run) __wrap_walker_run, __real_walker_run;
bool __wrap_sandbox_close_parser(void);

/* Its limit on memory would leave a sanitizer none. */
bool __wrap_sandbox_close_parser(void)
{
	return true;
}

void __wrap_encoder_set_info(struct encoder *encoder, const char *key, const char *value)
{
	if (strcmp(key, "start_real_ns") != 0)
		__real_encoder_set_info(encoder, key, value);
}

/* On a busy machine the writer's own thread could do all before another wakes, so it dawdles. */
struct walked __wrap_walker_run(struct walker *walker, const struct walk_order *order,
				const struct capture *taken)
{
	if (gettid() != getpid())
		__atomic_fetch_add(&helped, 1, __ATOMIC_RELAXED);
	else if (awaits_helper && __atomic_load_n(&helped, __ATOMIC_RELAXED) < SAMPLES / 4)
		usleep(200);
	return __real_walker_run(walker, order, taken);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Stands in for the collector on one channel. */
static void files_serve(int channel)
{
	unsigned char request[FILE_REQUEST_SIZE_LIMIT];
	for (ssize_t size; (size = read(channel, request, sizeof(request))) > 0;) {
		struct cursor cur = cursor_of((struct bytes){ request, (size_t)size });
		struct file_reply reply = { cursor_u64(&cur) };
		uint64_t kind = cursor_varint(&cur);
		struct object *object = identity_read(cursor_sized(&cur));
		scoped_fd fd = kind == FILE_OBJECT ? open(object->path, O_RDONLY) : -1;
		reply.error = fd < 0 ? ENOENT : 0;
		if (kind <= FILE_AT_PATH)
			packet_send(channel, &reply, sizeof(reply), fd);
		object_put(object);
	}
}

static void channels_open(channel_list *channels)
{
	for (enum file_channel which = 0; which < FILE_CHANNEL_COUNT; which++) {
		int ends[2];
		ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
		if (!fork()) {
			close(ends[1]);
			files_serve(ends[0]);
			_exit(EXIT_SUCCESS);
		}
		close(ends[0]);
		ck_assert(
			vec_push(channels, (struct channel){ file_channel_name(which), ends[1] }));
	}
}

static _Noreturn void writer_run(const char *threads, int trace)
{
	setenv("TRACER_UNWIND_THREADS", threads, 1);
	awaits_helper = strcmp(threads, "1") != 0;
	channel_list channels = { 0 };
	channels_open(&channels);
	struct recording recording = { .cgroup_fd = -1,
				       .options = json_pack("{s[s]}", "events", "cpu") };
	ck_assert_ok(message_init(&recording.request, "record", NULL));
	ck_assert_ok(message_add_fd(&recording.request, "output", trace));

	struct queue queue;
	ck_assert_ok(queue_init(&queue));
	memcpy(queue_reserve(&queue, records.size), records.data, records.size);
	queue_publish(&queue, START + SEC);
	int ends[2];
	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	ck_assert_ok(message_post(ends[1], "begin", json_pack("{sI}", "time", (json_int_t)START)));
	ck_assert_ok(message_post(ends[1], "end", json_pack("{sb}", "whole", true)));
	struct writer writer = {
		.recording = &recording, .queue = &queue, .channels = &channels, .socket = ends[0]
	};
	ck_assert_int_eq(writer_main(&writer), EXIT_SUCCESS);
	ck_assert(awaits_helper ? helped >= SAMPLES / 4 : !helped);
	_exit(EXIT_SUCCESS);
}

static int trace_write(const char *threads, struct buf *bytes)
{
	int trace = memfd_create("trace", 0), status;
	pid_t child = fork();
	if (!child)
		writer_run(threads, trace);
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(status, 0);
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", trace);
	ck_assert_ok(read_file_at(AT_FDCWD, path, GIB, bytes));
	lseek(trace, 0, SEEK_SET);
	return trace;
}

/* With a 1 before its bits. */
static uint64_t number_spelled(const struct tracer_reader *reader, uint64_t stack)
{
	uint64_t number = 1;
	struct tracer_frame frame = { sizeof(frame) };
	while (tracer_reader_frame(reader, &stack, &frame))
		if (!strcmp(frame.function, "left") || !strcmp(frame.function, "right"))
			number = 2 * number + (*frame.function == 'r');
	return number;
}

static void samples_check(int trace)
{
	struct tracer_reader *reader;
	ck_assert_ok(tracer_reader_open_fd(trace, &reader));
	ck_assert_ok(
		tracer_reader_filter(reader, &(struct tracer_filter){ sizeof(struct tracer_filter),
								      .kinds = "sample" }));
	const struct tracer_event *event;
	for (unsigned number = 0; number < SAMPLES; number++) {
		ck_assert_ok(tracer_reader_next(reader, &event));
		ck_assert_uint_eq(event->sample.period, number);
		bool mapped = number % CPUS || number <= LAST_MAPPED;
		ck_assert_uint_eq(number_spelled(reader, event->sample.stack),
				  mapped ? SAMPLES | number : 1);
	}
	ck_assert_ok(tracer_reader_next(reader, &event));
	ck_assert_ptr_null(event);
	tracer_reader_close(reader);
}

START_TEST(the_file_does_not_depend_on_the_number_of_threads)
{
	records_make();
	scoped(buf_deinit) struct buf alone = { 0 };
	scoped_fd first = trace_write("1", &alone);
	samples_check(first);
	static const char *const counts[] = { "2", "5", "64" };
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		scoped(buf_deinit) struct buf bytes = { 0 };
		scoped_fd trace = trace_write(counts[i], &bytes);
		samples_check(trace);
		ck_assert_msg(bytes_equal(buf_bytes(&bytes), buf_bytes(&alone)), "%s threads",
			      counts[i]);
	}
	buf_deinit(&records);
}
END_TEST

UNIT_MAIN(the_file_does_not_depend_on_the_number_of_threads)
