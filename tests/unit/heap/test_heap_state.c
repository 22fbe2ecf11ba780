#include <sys/mman.h>

#include "analysis/memory/heap.h"
#include "format/encoder.h"
#include "format/file_sink.h"
#include "tests/unit/unit.h"

static void checkpoint_add(struct encoder *encoder, uint64_t time)
{
	encoder_begin_segment(encoder, time);
	struct tracer_event event = { .time = time, .flags = EVENT_CHECKPOINT, .pid = 7, .tid = 7 };
	event.kind = EVENT_heap_start;
	event.heap_start = (struct event_heap_start){ .interval = 1, .prior_bytes = 50 };
	encoder_add(encoder, &event);
	uint32_t frame = encoder_frame(encoder, NULL, (struct frame_key){ 42 });
	event.kind = EVENT_heap_live;
	event.heap_live = (struct event_heap_live){ encoder_stack(encoder, 0, frame), 2, 1000 };
	encoder_add(encoder, &event);
}

/* Once there is damage, the reader gives every checkpoint. */
START_TEST(checkpoints_after_damage_do_not_add_up)
{
	scoped_fd fd = memfd_create("trace", 0);
	scoped(file_sink_deinit) struct file_sink file;
	struct encoder *encoder;
	file_sink_init(&file, fd);
	ck_assert_ok(encoder_create(&file.sink, NULL, &encoder));
	for (uint64_t time = 10; time <= 30; time += 10)
		checkpoint_add(encoder, time);
	encoder_flush(encoder, 40);
	ck_assert_ok(encoder_sync(encoder));
	encoder_destroy(encoder);
	ck_assert_int_eq(pwrite(fd, "?", 1, 0), 1);

	scoped(tracer_reader_close_pointee) struct tracer_reader *reader = NULL;
	scoped_rows rows = { 0 };
	ck_assert_ok(tracer_reader_open_fd(fd, &reader));
	ck_assert_ok(heap_by_stack(reader, NULL, &rows));
	ck_assert(strstr(tracer_reader_warning(reader), "damaged"));
	ck_assert_uint_eq(rows_get_fact(&rows, "live_bytes").number, 1000);
	ck_assert_uint_eq(rows_get_fact(&rows, "peak_bytes").number, 1000);
	ck_assert_uint_eq(rows_get_fact(&rows, "prior_bytes").number, 50);
}
END_TEST

UNIT_MAIN(checkpoints_after_damage_do_not_add_up)
