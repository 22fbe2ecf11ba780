/* Events that are written come back the same; from a damaged file, fewer, with a warning. */
#include <sys/mman.h>

#include "base/io.h"
#include "format/encoder.h"
#include "format/file_sink.h"
#include "reader/reader.h"
#include "tests/unit/unit.h"

#define START_TIME (5 * SEC)
#define ATTACHMENT_KEY 77

#define scoped_reader scoped(tracer_reader_close_pointee) struct tracer_reader

/* Each event as a line of text, which is what two of them are compared by. */
struct sample_trace {
	struct buf file;
	VEC(char *) lines;
	VEC(uint64_t) times;
	uint64_t lost;
	size_t span_limit;
};

/* What text and data fields are cut from: any bytes, NUL included. */
static unsigned char noise[EVENT_BYTES_LIMIT / EVENT_FIELD_LIMIT];

static void put_bytes(struct buf *line, const void *data, size_t size)
{
	uint32_t sum = 0;
	for (size_t i = 0; i < size; i++)
		sum = sum * 31 + ((const unsigned char *)data)[i];
	buf_printf(line, " %zu:%x", size, sum);
}

static void sample_trace_deinit(struct sample_trace *trace)
{
	buf_deinit(&trace->file);
	vec_for_each(&trace->lines, line)
		free(*line);
	vec_deinit(&trace->lines);
	vec_deinit(&trace->times);
}

static void name_by_offset(struct namer *namer, struct object *object, const struct frame_key *keys,
			   size_t count, frame_described_fn *described, void *receiver)
{
	for (size_t i = 0; i < count; i++) {
		char name[32];
		snprintf(name, sizeof(name), "f%d", (int)keys[i].offset);
		struct source_name names[] = { { "inlined", "a.c", 1 }, { name, "a.c", 2 } };
		described(receiver, i,
			  &(struct frame_description){ .names = names, .name_count = 2 });
	}
}

static uint64_t random_width(uint64_t *seed)
{
	uint64_t choice = unit_random(seed) % 6, shift = unit_random(seed) % 64;
	uint64_t bits = unit_random(seed);
	if (choice > 2)
		return bits % 4;
	/* Either side of a power of two or its negative: where varints and differences turn. */
	uint64_t edge = (1ULL << shift) + bits % 3 - 1;
	return !choice ? bits >> shift : choice == 1 ? edge : 0 - edge;
}

static uint64_t random_field(struct encoder *encoder, struct object *object, enum field_type type,
			     size_t span_limit, uint64_t *seed, struct buf *line)
{
	uint64_t value = random_width(seed);
	char text[32];
	uint32_t stack = 0;
	switch (type) {
	case FIELD_STRING:
		snprintf(text, sizeof(text), "s%d", (int)(value % 50));
		put_bytes(line, text, strlen(text));
		return encoder_string(encoder, bytes_of_string(text));
	case FIELD_STACK:
		for (uint64_t depth = value % 5; depth; depth--)
			stack = encoder_stack(
				encoder, stack,
				encoder_frame(encoder, object,
					      (struct frame_key){ value % 7 + depth }));
		for (uint64_t depth = 1; depth <= value % 5; depth++)
			buf_printf(line, " inlined f%d", (int)(value % 7 + depth));
		return stack;
	case FIELD_TEXT:
	case FIELD_DATA:
		put_bytes(line, noise + value % 5, value % span_limit);
		return field_span(value % 5, value % span_limit);
	default:
		buf_printf(line, " %llu", (unsigned long long)value);
		return value;
	}
}

static void put_head(struct buf *line, const struct tracer_event *event)
{
	buf_printf(line, "%llu %s %u %u %u", (unsigned long long)event->time,
		   tracer_event_kind(event), event->cpu, event->pid, event->tid);
}

static void add_random_event(struct sample_trace *trace, struct encoder *encoder,
			     struct object *object, uint64_t time, uint64_t *seed)
{
	struct tracer_event event = {
		.time = time,
		.cpu = (uint32_t)random_width(seed) - 1,
		.pid = (uint32_t)random_width(seed),
		.tid = (uint32_t)random_width(seed),
		.heap = noise,
	};
	while (!event_kinds[event.kind].name)
		event.kind = unit_random(seed) % EVENT_KIND_LIMIT;
	struct buf line = { 0 };
	put_head(&line, &event);
	const struct kind_info *kind = &event_kinds[event.kind];
	for (uint32_t i = 0; i < kind->field_count; i++) {
		bool count = event.kind == EVENT_lost && !i;
		event.fields[i] = count ? 3
					: random_field(encoder, object, kind->fields[i].type,
						       trace->span_limit, seed, &line);
		if (count)
			buf_printf(&line, " 3");
	}
	trace->lost += event.kind == EVENT_lost ? 3 : 0;
	encoder_add(encoder, &event);
	if (!vec_push(&trace->lines, (char *)line.data) || !vec_push(&trace->times, time))
		ck_abort();
}

static void read_back(int fd, struct buf *file)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	ck_assert_ok(read_file_at(-1, path, GIB, file));
}

struct plan {
	uint64_t seed;
	size_t count, per_chunk;
	size_t span_limit;	/* Of a text or data field. */
	uint64_t start, stride; /* Events are less than stride apart. */
};

static struct sample_trace make_planned(struct plan plan)
{
	struct sample_trace trace = { .span_limit = plan.span_limit };
	uint64_t seed = plan.seed;
	size_t count = plan.count, per_chunk = plan.per_chunk;
	for (size_t i = 0; i < plan.span_limit + 5; i++)
		noise[i] = (unsigned char)unit_random(&seed);
	scoped_fd fd = memfd_create("trace", 0);
	struct file_sink file;
	struct namer namer = { name_by_offset };
	struct encoder *encoder;
	struct object *object = object_create(bytes_of_string("/bin/x"), bytes_of_string("id"));
	file_sink_init(&file, fd);
	ck_assert_ok(encoder_create(&file.sink, &namer, &encoder));
	encoder_set_info(encoder, "host", "here");
	uint64_t time = plan.start;
	for (size_t i = 0; i < count; i++) {
		uint64_t step = i ? random_width(&seed) % plan.stride : 0;
		time += MIN(step, INT64_MAX - time);
		if (i % (3 * per_chunk) == 0)
			encoder_begin_segment(encoder, time);
		else if (i % per_chunk == 0)
			encoder_flush(encoder, time);
		if (i == count / 2)
			encoder_attach(encoder, ATTACHMENT_KEY, bytes_of_string("attached"));
		add_random_event(&trace, encoder, object, time, &seed);
	}
	encoder_flush(encoder, time);
	ck_assert_ok(encoder_sync(encoder));
	ck_assert_ok(file_sink_finish(&file));
	encoder_destroy(encoder);
	file_sink_deinit(&file);
	object_put(object);
	read_back(fd, &trace.file);
	return trace;
}

static struct sample_trace make_trace(uint64_t seed, size_t count, size_t per_chunk)
{
	return make_planned((struct plan){ seed, count, per_chunk, 8, START_TIME, SEC });
}

static void describe(struct tracer_reader *reader, const struct tracer_event *event,
		     struct buf *line)
{
	line->size = 0;
	put_head(line, event);
	const char *field;
	for (size_t i = 0; (field = tracer_event_field(event, i)); i++) {
		uint64_t value = 0;
		size_t size = 0;
		struct tracer_frame frame = { .size = sizeof(frame) };
		if (!tracer_event_number(event, field, &value)) {
			const char *bytes = tracer_event_bytes(reader, event, field, &size);
			put_bytes(line, bytes, size);
		} else if (event_kinds[event->kind].fields[i].type != FIELD_STACK) {
			buf_printf(line, " %llu", (unsigned long long)value);
		} else {
			while (tracer_reader_frame(reader, &value, &frame))
				buf_printf(line, " %s", frame.function);
		}
	}
}

static struct tracer_error *open_bytes(struct bytes bytes, struct tracer_reader **ret)
{
	scoped_fd fd = memfd_create("trace", 0);
	write_all(fd, bytes.data, bytes.size);
	return tracer_reader_open_fd(fd, ret);
}

/* Whether the reader gives exactly the lines from `first` up to `end`. */
static bool gives_range(struct tracer_reader *reader, const struct sample_trace *trace,
			size_t first, size_t end)
{
	scoped(buf_deinit) struct buf line = { 0 };
	for (size_t i = first;; i++) {
		const struct tracer_event *event;
		if (tracer_reader_next(reader, &event))
			ck_abort();
		if (!event || i == end)
			return !event && i == end;
		describe(reader, event, &line);
		if (strcmp((char *)line.data, trace->lines.items[i]) != 0)
			return false;
	}
}

static bool gives_rest(struct tracer_reader *reader, const struct sample_trace *trace, size_t first)
{
	return gives_range(reader, trace, first, trace->lines.count);
}

START_TEST(any_stream_of_events_comes_back)
{
	for (uint64_t seed = 1; seed <= 20; seed++) {
		size_t count = seed == 1 ? 80000 : seed * 50;
		scoped(sample_trace_deinit) struct sample_trace trace =
			make_trace(seed, count, seed == 1 ? count : seed);
		scoped_reader *reader = NULL;
		ck_assert_ok(open_bytes(buf_bytes(&trace.file), &reader));
		ck_assert_msg(gives_rest(reader, &trace, 0), "seed %d", (int)seed);
		ck_assert_pstr_eq(tracer_reader_warning(reader), NULL);
		ck_assert_uint_eq(tracer_reader_lost(reader), trace.lost);
		ck_assert_uint_eq(tracer_reader_start_ns(reader), START_TIME);
		ck_assert_str_eq(tracer_reader_info(reader, "host"), "here");
	}
}
END_TEST

/* A window has both its ends, wherever they fall among chunks and segments. */
static void check_window(struct tracer_reader *reader, const struct sample_trace *trace,
			 uint64_t *seed)
{
	const uint64_t *times = trace->times.items;
	size_t count = trace->times.count, first = 0, end = 0;
	uint64_t a = times[unit_random(seed) % count] + unit_random(seed) % 2;
	uint64_t b = times[unit_random(seed) % count] + unit_random(seed) % 2;
	struct tracer_filter window = { .size = sizeof(window),
					.from_ns = MIN(a, b),
					.to_ns = MAX(MAX(a, b), 1) };
	for (size_t i = 0; i < count; i++) {
		first += times[i] < window.from_ns;
		end += times[i] <= window.to_ns;
	}
	ck_assert_ok(tracer_reader_filter(reader, &window));
	ck_assert_msg(gives_range(reader, trace, first, end), "events %zu to %zu", first, end);
}

START_TEST(extreme_streams_come_back_whole_and_by_window)
{
	static const struct plan plans[] = {
		{ 1, 1, 1, 8, 0, 1 },
		{ 2, 300, 4, 8, 0, 2 },		      /* Equal times across chunks and segments. */
		{ 3, 300, 4, 8, 1, INT64_MAX / 50 },  /* Gaps of years. */
		{ 4, 300, 4, 8, INT64_MAX - 200, 4 }, /* The last time that there is. */
		{ 5, 300, 100, sizeof(noise) - 5, 1, SEC }, /* Chunks that end by their size. */
		{ 6, 32767, 32767, 2, 1, 3 },		    /* And by their number of events. */
		{ 7, 32768, 32768, 2, 1, 3 },
		{ 8, 32769, 32769, 2, 1, 3 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(plans); i++) {
		scoped(sample_trace_deinit) struct sample_trace trace = make_planned(plans[i]);
		scoped_reader *reader = NULL;
		ck_assert_ok(open_bytes(buf_bytes(&trace.file), &reader));
		ck_assert_msg(gives_rest(reader, &trace, 0), "plan %zu", i);
		uint64_t seed = i;
		for (size_t n = trace.file.size < 64 * KIB ? 100 : 2; n; n--)
			check_window(reader, &trace, &seed);
		ck_assert_pstr_eq(tracer_reader_warning(reader), NULL);
	}
}
END_TEST

START_TEST(a_seek_lands_on_the_first_event_of_its_time)
{
	scoped(sample_trace_deinit) struct sample_trace trace = make_trace(3, 300, 7);
	scoped_reader *reader = NULL;
	ck_assert_ok(open_bytes(buf_bytes(&trace.file), &reader));
	for (size_t i = trace.times.count; i--;) {
		if (i && trace.times.items[i - 1] == trace.times.items[i])
			continue;
		ck_assert_ok(tracer_reader_seek(reader, trace.times.items[i]));
		ck_assert_msg(gives_rest(reader, &trace, i), "event %zu", i);
	}
	ck_assert_pstr_eq(tracer_reader_warning(reader), NULL);
}
END_TEST

static void check_attachment(struct tracer_reader *reader)
{
	scoped(buf_deinit) struct buf data = { 0 };
	ck_assert_ok(reader_attachment(reader, ATTACHMENT_KEY, &data));
	ck_assert(bytes_equal(buf_bytes(&data), bytes_of_string("attached")));
	ck_assert_fails(reader_attachment(reader, ATTACHMENT_KEY + 1, &data), "lacks");
}

START_TEST(a_pipe_reads_like_a_file)
{
	scoped(sample_trace_deinit) struct sample_trace trace = make_trace(4, 100, 10);
	scoped_reader *file = NULL;
	scoped_reader *piped = NULL;
	int ends[2];
	ck_assert(trace.file.size < 64 * KIB && !pipe(ends));
	write_all(ends[1], trace.file.data, trace.file.size);
	close(ends[1]);
	ck_assert_ok(tracer_reader_open_fd(ends[0], &piped));
	close(ends[0]);
	ck_assert(gives_rest(piped, &trace, 0) && !tracer_reader_warning(piped));
	ck_assert_fails(reader_rewind(piped), "only once");
	check_attachment(piped);
	ck_assert_ok(open_bytes(buf_bytes(&trace.file), &file));
	check_attachment(file);
	ck_assert(gives_rest(file, &trace, 0) && !tracer_reader_warning(file));
}
END_TEST

/* Either an error, or a warning, or the whole truth; and never an event that was not written. */
static size_t check_broken(const struct sample_trace *trace, struct bytes bytes, size_t at)
{
	scoped_reader *reader = NULL;
	struct tracer_error *err = open_bytes(bytes, &reader);
	tracer_error_destroy(err);
	if (err)
		return 0;
	if (gives_rest(reader, trace, 0))
		return trace->lines.count;
	scoped(buf_deinit) struct buf head = { 0 };
	const struct tracer_event *event;
	size_t next = 0, count = 0;
	for (reader_rewind(reader); !tracer_reader_next(reader, &event) && event; next++, count++) {
		head.size = 0;
		put_head(&head, event);
		while (next < trace->lines.count &&
		       strncmp(trace->lines.items[next], (char *)head.data, head.size) != 0)
			next++;
		if (next >= trace->lines.count)
			ck_abort_msg("a change at byte %zu made up an event", at);
	}
	if (!tracer_reader_warning(reader))
		ck_abort_msg("a change at byte %zu went unnoticed", at);
	return count;
}

START_TEST(every_cut_flip_gap_and_repeat_is_noticed)
{
	scoped(sample_trace_deinit) struct sample_trace trace = make_trace(5, 14, 2);
	scoped(buf_deinit) struct buf broken = { 0 };
	const unsigned char *data = trace.file.data;
	size_t size = trace.file.size, least_after_flip = SIZE_MAX;
	for (size_t at = 0; at < size; at++) {
		check_broken(&trace, (struct bytes){ data, at }, at);
		broken.size = 0;
		buf_put(&broken, data, size);
		broken.data[at] ^= 1 << at % 8;
		size_t survivors = check_broken(&trace, buf_bytes(&broken), at);
		least_after_flip = MIN(least_after_flip, survivors);
		size_t resume = at % 2 ? MIN(at + at % 200, size) : at - at % 401;
		broken.data[at] = data[at];
		broken.size = at;
		buf_put(&broken, data + resume, size - resume);
		check_broken(&trace, buf_bytes(&broken), at);
	}
	/* One flipped bit costs one chunk's events at most. */
	ck_assert_uint_eq(least_after_flip, trace.lines.count - 2);
}
END_TEST

START_TEST(a_filter_from_another_release)
{
	scoped(sample_trace_deinit) struct sample_trace trace = make_trace(6, 10, 10);
	scoped_reader *reader = NULL;
	struct {
		struct tracer_filter known;
		uint64_t later;
	} filter = { .known = { .size = sizeof(uint32_t), .kinds = "nonsense" } };
	ck_assert_ok(open_bytes(buf_bytes(&trace.file), &reader));
	ck_assert_ok(tracer_reader_filter(reader, &filter.known));
	filter.known.size = sizeof(filter);
	ck_assert_fails(tracer_reader_filter(reader, &filter.known), "nonsense");
	filter.later = 1;
	ck_assert_fails(tracer_reader_filter(reader, &filter.known), "newer");
}
END_TEST

UNIT_MAIN(any_stream_of_events_comes_back, extreme_streams_come_back_whole_and_by_window,
	  a_seek_lands_on_the_first_event_of_its_time, a_pipe_reads_like_a_file,
	  every_cut_flip_gap_and_repeat_is_noticed, a_filter_from_another_release)
