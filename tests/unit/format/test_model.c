#include <sys/mman.h>

#include "format/encoder.h"
#include "format/file_sink.h"
#include "reader/reader.h"
#include "tests/unit/unit.h"

#define PAGE ((uint64_t)SMALLEST_PAGE_SIZE)
#define scoped_model scoped(model_deinit) struct model

#define EVENT(name, at, process, thread_id, ...)                        \
	(&(struct tracer_event){ .time = (at),                          \
				 .kind = EVENT_##name,                  \
				 .pid = (process),                      \
				 .tid = (thread_id),                    \
				 .heap = (const unsigned char *)"/a/b", \
				 .name = { __VA_ARGS__ } })

static void apply(struct model *model, struct tracer_event *event)
{
	if (model_apply(model, event))
		ck_abort();
}

START_TEST(mappings_agree_with_a_table_of_pages)
{
	enum {
		PAGES = 64
	};
	uint64_t offsets[PAGES] = { 0 }, seed = 9; /* 0 where nothing is mapped. */
	scoped_model model = { 0 };
	for (uint64_t time = 1; time < 3000; time++) {
		uint64_t first = unit_random(&seed) % PAGES;
		uint64_t count = 1 + unit_random(&seed) % MIN(PAGES - first, 12);
		uint64_t offset = unit_random(&seed) % 3 ? time << 20 : 0;
		for (uint64_t i = 0; i < count; i++)
			offsets[first + i] = offset ? offset + i * PAGE : 0;
		if (offset)
			apply(&model,
			      EVENT(mapping, time, 1, 1, first * PAGE, count * PAGE, offset));
		else
			apply(&model, EVENT(mmap, time, 1, 1, MMAP_OP_MUNMAP, first * PAGE,
					    count * PAGE - 1));
		for (uint64_t page = 0; page < PAGES; page++) {
			const struct mapping *found =
				process_mapping(model_process(&model, 1), page * PAGE);
			if ((found ? found->offset + page * PAGE - found->start : 0) !=
			    offsets[page])
				ck_abort_msg("page %d at step %d", (int)page, (int)time);
		}
	}
}
END_TEST

START_TEST(an_unmap_spares_what_was_mapped_while_it_ran)
{
	scoped_model model = { 0 };
	apply(&model, EVENT(mapping, 10, 1, 1, PAGE, 2 * PAGE));
	apply(&model, EVENT(mapping, 25, 1, 1, PAGE, PAGE));
	apply(&model, EVENT(mmap, 30, 1, 2, MMAP_OP_MUNMAP, PAGE, 2 * PAGE, .duration_ns = 10));
	ck_assert(process_mapping(model_process(&model, 1), PAGE));
	ck_assert(!process_mapping(model_process(&model, 1), 2 * PAGE));
}
END_TEST

START_TEST(fork_copies_exec_replaces_and_a_reused_pid_is_new)
{
	scoped_model model = { .keep_history = _i };
	apply(&model, EVENT(mapping, 1, 1, 1, PAGE, PAGE));
	apply(&model, EVENT(fork, 2, 2, 2, .start_ns = 2, .parent_pid = 1));
	ck_assert(process_mapping(model_process(&model, 2), PAGE));
	uint32_t first = model_task(&model, 2)->index;

	/* The exec's record came late, after its first mapping. */
	apply(&model, EVENT(mapping, 4, 2, 2, 5 * PAGE, PAGE));
	apply(&model, EVENT(exec, 5, 2, 2, .old_tid = 2, .began_ns = 3));
	ck_assert(!process_mapping(model_process(&model, 2), PAGE));
	ck_assert(process_mapping(model_process(&model, 2), 5 * PAGE));
	ck_assert_uint_eq(model_process(&model, 2)->exec_count, 1);

	apply(&model, EVENT(exit, 6, 2, 2, 0));
	apply(&model, EVENT(fork, 7, 2, 2, .start_ns = 7, .parent_pid = 1));
	ck_assert_uint_ne(model_task(&model, 2)->index, first);
	ck_assert(!process_mapping(model_process(&model, 2), 5 * PAGE));
}
END_TEST

START_TEST(history_changes_nothing)
{
	fork_copies_exec_replaces_and_a_reused_pid_is_new->fn(1);
}
END_TEST

START_TEST(a_segment_is_readable_alone)
{
	scoped_fd fd = memfd_create("trace", 0);
	scoped_model model = { 0 };
	scoped(file_sink_deinit) struct file_sink file;
	struct encoder *encoder;
	file_sink_init(&file, fd);
	ck_assert_ok(encoder_create(&file.sink, NULL, &encoder));
	encoder_begin_segment(encoder, 1);
	apply(&model, EVENT(thread, 1, 7, 8, .start_ns = 1, .comm = field_span(1, 1)));
	apply(&model, EVENT(mapping, 2, 7, 8, PAGE, PAGE, .path = field_span(0, 4)));
	apply(&model, EVENT(switch_out, 3, 7, 8, .state = TASK_BLOCKED));
	uint32_t stack =
		encoder_stack(encoder, 0, encoder_frame(encoder, NULL, (struct frame_key){ 42 }));
	encoder_begin_segment(encoder, 10);
	ck_assert_ok(model_checkpoint(&model, encoder, 10));
	encoder_add(encoder, EVENT(sample, 12, 7, 8, .stack = encoder_carry_stack(encoder, stack)));
	encoder_flush(encoder, 20);
	ck_assert_ok(encoder_sync(encoder));
	encoder_destroy(encoder);

	scoped(tracer_reader_close_pointee) struct tracer_reader *reader = NULL;
	const struct tracer_event *event;
	ck_assert_ok(tracer_reader_open_fd(fd, &reader));
	ck_assert_ok(tracer_reader_seek(reader, 11));
	ck_assert_ok(tracer_reader_next(reader, &event));
	ck_assert_str_eq(tracer_event_comm(event), "a");
	ck_assert(event->task->state == TASK_BLOCKED && event->task->state_since == 3);
	ck_assert_str_eq(process_mapping(event->task->process, PAGE)->object->path, "/a/b");
	ck_assert_uint_eq(
		reader_frame(reader, reader_stack(reader, event->sample.stack).frame)->offset, 42);
	ck_assert(strstr(tracer_reader_warning(reader), "unfinished"));
}
END_TEST

START_TEST(a_pipe_goes_on_from_one_range_to_the_next_with_other_kinds)
{
	int ends[2];
	ck_assert(!pipe(ends));
	scoped_fd read_end = ends[0];
	scoped(file_sink_deinit) struct file_sink file;
	struct encoder *encoder;
	file_sink_init(&file, ends[1]);
	ck_assert_ok(encoder_create(&file.sink, NULL, &encoder));
	encoder_begin_segment(encoder, 1);
	for (uint64_t time = 10; time <= 40; time += 10) {
		encoder_add(encoder, EVENT(fault, time, 7, 7, .addr = time));
		encoder_add(encoder, EVENT(sample, time + 5, 7, 7, .period = time));
	}
	encoder_flush(encoder, 50);
	ck_assert_ok(encoder_sync(encoder));
	encoder_destroy(encoder);
	close(ends[1]);

	scoped(tracer_reader_close_pointee) struct tracer_reader *reader = NULL;
	const struct tracer_event *event;
	struct tracer_filter samples = { sizeof(samples), .kinds = "sample", .to_ns = 17 };
	struct tracer_filter faults = { sizeof(faults), .kinds = "fault", .from_ns = 18 };
	ck_assert_ok(tracer_reader_open_fd(read_end, &reader));
	ck_assert_ok(tracer_reader_filter(reader, &samples));
	do
		ck_assert_ok(tracer_reader_next(reader, &event));
	while (event);
	faults.from_ns += (uint64_t)_i;
	ck_assert_ok(tracer_reader_filter(reader, &faults));
	for (uint64_t time = _i ? 30 : 20; time <= 40; time += 10) {
		ck_assert_ok(tracer_reader_next(reader, &event));
		ck_assert(event && event->time == time);
		ck_assert_uint_eq(event->fault.addr, time);
	}
}
END_TEST

START_TEST(a_pipe_skips_to_a_later_range_with_other_kinds)
{
	a_pipe_goes_on_from_one_range_to_the_next_with_other_kinds->fn(10);
}
END_TEST

UNIT_MAIN(mappings_agree_with_a_table_of_pages, an_unmap_spares_what_was_mapped_while_it_ran,
	  fork_copies_exec_replaces_and_a_reused_pid_is_new, history_changes_nothing,
	  a_segment_is_readable_alone, a_pipe_goes_on_from_one_range_to_the_next_with_other_kinds,
	  a_pipe_skips_to_a_later_range_with_other_kinds)
