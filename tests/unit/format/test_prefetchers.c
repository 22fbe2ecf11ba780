/* A reader with threads gives what was written, and of a damaged file what one without gives. */
#include <dirent.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <zstd.h>

#include "base/io.h"
#include "format/encoder.h"
#include "format/file_sink.h"
#include "reader/reader.h"
#include "tests/unit/unit.h"

#define scoped_reader scoped(tracer_reader_close_pointee) struct tracer_reader

/* Spoils one byte of a payload before it is compressed, which no checksum can then notice. */
struct spoiler {
	struct sink sink;
	struct file_sink file;
	uint64_t seed; /* 0 spoils nothing. */
};

static struct tracer_error *spoiler_write(struct sink *sink, const struct chunk *chunk)
{
	struct spoiler *spoiler = (struct spoiler *)sink;
	struct chunk spoiled = *chunk;
	scoped(buf_deinit) struct buf compressed = { 0 };
	if (spoiler->seed && chunk->header.type == CHUNK_EVENTS &&
	    unit_random(&spoiler->seed) % 2) {
		size_t size = chunk->header.raw_size;
		scoped_free unsigned char *raw = malloc(size);
		ZSTD_decompress(raw, size, chunk->data.data + CHUNK_HEADER_SIZE,
				chunk->header.stored_size);
		size_t reach = unit_random(&spoiler->seed) % 2 ? MIN(size, 40) : size;
		raw[unit_random(&spoiler->seed) % reach] ^= 1 << unit_random(&spoiler->seed) % 8;
		ZSTD_CCtx *zstd = ZSTD_createCCtx();
		struct tracer_error *err = chunk_compress(
			zstd, &spoiled.header, &(struct bytes){ raw, size }, 1, &compressed);
		ZSTD_freeCCtx(zstd);
		TRY(err);
		spoiled.data = buf_bytes(&compressed);
	}
	return spoiler->file.sink.write(&spoiler->file.sink, &spoiled);
}

/* Event n is at time n; every third is a sample, and the others are syscalls. */
static void event_add(struct encoder *encoder, uint64_t n)
{
	static const char *const names[] = { "one", "two", "three" };
	struct tracer_event event = { .time = n, .pid = 1, .tid = 1 + n % 5 };
	event.heap = (const unsigned char *)"abcdefgh";
	if (n % 3) {
		event.kind = EVENT_syscall;
		event.syscall = (struct event_syscall){ n % 7, hash_number(n) % SEC, n,
							.path = field_span(n % 4, 4) };
	} else {
		event.kind = EVENT_sample;
		uint32_t frame = encoder_frame(encoder, NULL, (struct frame_key){ n % 11 });
		event.sample.event = encoder_string(encoder, bytes_of_string(names[n / 3 % 3]));
		event.sample.period = n;
		event.sample.stack = encoder_stack(encoder, 0, frame);
	}
	encoder_add(encoder, &event);
}

static int trace_create(uint64_t count, uint64_t per_chunk, uint64_t spoiling_seed)
{
	int fd = memfd_create("trace", 0);
	struct spoiler spoiler = { { spoiler_write }, .seed = spoiling_seed };
	struct encoder *encoder;
	file_sink_init(&spoiler.file, fd);
	ck_assert_ok(encoder_create(&spoiler.sink, NULL, &encoder));
	encoder_set_info(encoder, "host", "here");
	for (uint64_t n = 0; n < count; n++) {
		if (n % (4 * per_chunk) == 0)
			encoder_begin_segment(encoder, n);
		else if (n % per_chunk == 0)
			encoder_flush(encoder, n);
		event_add(encoder, n + 1);
	}
	encoder_flush(encoder, count);
	ck_assert_ok(encoder_sync(encoder));
	ck_assert_ok(file_sink_finish(&spoiler.file));
	encoder_destroy(encoder);
	file_sink_deinit(&spoiler.file);
	return fd;
}

static struct tracer_reader *reader_open(int fd, uint32_t threads)
{
	struct tracer_reader *reader = NULL;
	tracer_error_destroy(tracer_reader_open_fd(fd, &reader));
	if (reader) {
		tracer_reader_limit_threads(reader, threads);
		reader_force_threads(reader);
	}
	return reader;
}

static bool is_event(const struct tracer_event *event, uint64_t n)
{
	if (!event || event->time != n || event->tid != 1 + n % 5)
		return false;
	if (n % 3 == 0)
		return event->kind == EVENT_sample && event->sample.period == n;
	return event->syscall.ret == n && event->syscall.duration_ns == hash_number(n) % SEC &&
	       event_bytes(event, event->syscall.path).data[0] == 'a' + n % 4;
}

static bool gives(struct tracer_reader *reader, uint64_t first, uint64_t last, uint64_t step)
{
	for (uint64_t n = first; n <= last; n += step) {
		const struct tracer_event *event;
		if (tracer_reader_next(reader, &event) || !is_event(event, n))
			return false;
	}
	return true;
}

static bool has_ended_well(struct tracer_reader *reader)
{
	const struct tracer_event *event;
	return !tracer_reader_next(reader, &event) && !event && !tracer_reader_warning(reader);
}

/* Of this process's threads, by the kernel's account. */
static unsigned threads_blocking_signals(void)
{
	unsigned count = 0;
	DIR *tasks = opendir("/proc/self/task");
	for (struct dirent *entry; (entry = readdir(tasks));) {
		char path[PATH_MAX], line[256];
		snprintf(path, sizeof(path), "/proc/self/task/%s/comm", entry->d_name);
		scoped_file *comm = fopen(path, "r");
		if (!comm || !fgets(line, sizeof(line), comm) ||
		    strcmp(line, "tracer-decode\n") != 0)
			continue;
		snprintf(path, sizeof(path), "/proc/self/task/%s/status", entry->d_name);
		scoped_file *status = fopen(path, "r");
		uint64_t wanted = 1 << (SIGINT - 1) | 1 << (SIGALRM - 1) | 1 << (SIGCHLD - 1);
		while (status && fgets(line, sizeof(line), status))
			count += !strncmp(line, "SigBlk:", strlen("SigBlk:")) &&
				 (strtoull(line + strlen("SigBlk:"), NULL, 16) & wanted) == wanted;
	}
	closedir(tasks);
	return count;
}

START_TEST(any_number_of_threads_gives_what_was_written)
{
	scoped_fd fd = trace_create(60000, 9000, 0);
	for (uint32_t threads = 4; threads != UINT32_MAX; threads--) {
		scoped_reader *reader = reader_open(fd, threads);
		ck_assert(gives(reader, 1, 60000, 1) && has_ended_well(reader));
		if (threads == 4)
			ck_assert_uint_eq(threads_blocking_signals(), 4);
	}
}
END_TEST

START_TEST(threads_start_only_for_a_large_trace_and_several_cpus)
{
	cpu_set_t all, one;
	sched_getaffinity(0, sizeof(all), &all);
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	const struct {
		uint64_t count;
		cpu_set_t *cpus;
		unsigned threads;
	} cases[] = { { 30000, &all, 0 },
		      { 90000, &one, 0 },
		      { 90000, &all, CPU_COUNT(&all) > 1 ? MIN(CPU_COUNT(&all), 4) : 0 } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped_fd fd = trace_create(cases[i].count, 10000, 0);
		scoped_reader *reader = NULL;
		sched_setaffinity(0, sizeof(all), cases[i].cpus);
		ck_assert_ok(tracer_reader_open_fd(fd, &reader));
		ck_assert(gives(reader, 1, cases[i].count, 1));
		ck_assert_uint_eq(threads_blocking_signals(), cases[i].threads);
	}
}
END_TEST

START_TEST(seeks_narrowing_and_closes_in_the_middle_of_a_chunk)
{
	scoped_fd fd = trace_create(60000, 9000, 0);
	uint64_t seed = 1;
	for (int round = 0; round < 10; round++) {
		scoped_reader *reader = reader_open(fd, 3);
		uint64_t first = 3 * (unit_random(&seed) % 15000) + 1;
		ck_assert(gives(reader, 1, unit_random(&seed) % 20000, 1));
		ck_assert_ok(tracer_reader_seek(reader, first));
		ck_assert(gives(reader, first, first + 2999, 1));
		reader_want(reader, KIND_BIT(EVENT_sample));
		ck_assert(gives(reader, first + 3002, first + 12000, 3));
	}
}
END_TEST

START_TEST(both_sides_of_a_fork_read_on)
{
	scoped_fd fd = trace_create(40000, 9000, 0);
	for (uint64_t at = 1; at < 40000; at += 8999) {
		struct tracer_reader *reader = reader_open(fd, 2);
		ck_assert(gives(reader, 1, at, 1));
		pid_t child = fork();
		bool closes_at_once = !child && at == 1;
		bool well = closes_at_once ||
			    (gives(reader, at + 1, 40000, 1) && has_ended_well(reader) &&
			     !reader_rewind(reader) && gives(reader, 1, 10000, 1));
		tracer_reader_close(reader);
		if (!child)
			_exit(!well);
		int status;
		ck_assert(well && waitpid(child, &status, 0) == child && status == 0);
	}
}
END_TEST

static bool events_equal(const struct tracer_event *a, const struct tracer_event *b)
{
	return a->time == b->time && a->kind == b->kind && a->flags == b->flags &&
	       a->cpu == b->cpu && a->pid == b->pid && a->tid == b->tid &&
	       !memcmp(a->fields, b->fields, event_kinds[a->kind].field_count * sizeof(uint64_t));
}

/* Gives whether there was a warning. */
static bool check_same_with_threads(int fd)
{
	scoped_reader *alone = reader_open(fd, 0);
	scoped_reader *helped = reader_open(fd, 3);
	if (!alone)
		return true;
	const struct tracer_event *a, *b;
	do {
		if (tracer_reader_next(alone, &a) || tracer_reader_next(helped, &b) || !a != !b ||
		    (a && !events_equal(a, b)))
			ck_abort_msg("the events differ");
	} while (a);
	ck_assert_pstr_eq(tracer_reader_warning(alone), tracer_reader_warning(helped));
	return tracer_reader_warning(alone);
}

START_TEST(malformed_payloads_read_the_same)
{
	unsigned warnings = 0;
	for (uint64_t seed = 1; seed <= 40; seed++) {
		scoped_fd fd = trace_create(seed % 8 ? 500 : 20000, seed % 8 ? 50 : 5000, seed);
		warnings += check_same_with_threads(fd);
	}
	ck_assert_uint_gt(warnings, 20);
}
END_TEST

START_TEST(cuts_flips_gaps_and_repeats_read_the_same)
{
	scoped_fd whole = trace_create(600, 40, 0);
	unsigned char data[64 * KIB];
	size_t size = (size_t)pread(whole, data, sizeof(data), 0);
	uint64_t seed = 1;
	unsigned warnings = 0;
	for (int round = 0; round < 120; round++) {
		size_t at = unit_random(&seed) % size, length = unit_random(&seed) % 1500;
		const size_t resumes[] = { size, at + 1, MIN(at + length, size),
					   at - MIN(at, length) };
		scoped_fd fd = memfd_create("broken", 0);
		write_all(fd, data, at);
		if (round % 4 == 1)
			write_all(fd, &(unsigned char){ data[at] ^ 16 }, 1);
		write_all(fd, data + resumes[round % 4], size - resumes[round % 4]);
		warnings += check_same_with_threads(fd);
	}
	ck_assert_uint_gt(warnings, 100);
}
END_TEST

START_TEST(reading_goes_on_where_no_thread_can_be_created)
{
	scoped_fd fd = trace_create(30000, 9000, 0);
	scoped_reader *reader = reader_open(fd, 4);
	/* The limit does not hold for root. */
	if (!geteuid())
		ck_assert(!setresuid(-1, 65534, -1) && !setresuid(65534, -1, 0));
	struct rlimit limit;
	getrlimit(RLIMIT_NPROC, &limit);
	setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0, limit.rlim_max });
	bool well = gives(reader, 1, 30000, 1) && has_ended_well(reader);
	setrlimit(RLIMIT_NPROC, &limit);
	(void)!setresuid(0, 0, 0);
	ck_assert(well);
	ck_assert_uint_eq(threads_blocking_signals(), 0);
}
END_TEST

UNIT_MAIN(any_number_of_threads_gives_what_was_written,
	  threads_start_only_for_a_large_trace_and_several_cpus,
	  seeks_narrowing_and_closes_in_the_middle_of_a_chunk, both_sides_of_a_fork_read_on,
	  malformed_payloads_read_the_same, cuts_flips_gaps_and_repeats_read_the_same,
	  reading_goes_on_where_no_thread_can_be_created)
