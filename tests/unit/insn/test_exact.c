/* Reads runs that are written out by hand from tracer-insn(7), whole and damaged. */
#include <sys/mman.h>

#include "base/buf.h"
#include "base/util.h"
#include "format/encoder.h"
#include "format/file_sink.h"
#include "insn/exact/lanes.h"
#include "tests/unit/unit.h"

#define DATA(text)                                              \
	{                                                       \
		(const unsigned char *)(text), sizeof(text) - 1 \
	}

enum part {
	SHAPE,
	BLOCKS,
	STEPS,
	MASKS,
	CHANGES,
	PAGES,
	PART_COUNT,
};

/* Twice: "mov [rdi], eax" and "ret". The second time, address and value have grown by 4 and 1. */
static const struct bytes intact[PART_COUNT] = {
	[SHAPE] = DATA("\x02\x89\x07\x11\x00\x01\xc3\x22\x00"),
	[BLOCKS] = DATA("\x0e"),
	[STEPS] = DATA("\x00\x00\x00\x00"),
	[MASKS] = DATA("\x33\x01\x11\x00"),
	[CHANGES] = DATA("\x10\x50\x01\x00\xff\xff\x02\x00"
			 "\xf8\x7f"
			 "\x04\x00\x01\x00"),
	[PAGES] = DATA("\x00\x12"),
};

static int trace_write(const struct bytes parts[PART_COUNT], uint64_t instructions)
{
	scoped(buf_deinit) struct buf heap = { 0 };
	uint64_t fields[PART_COUNT];
	for (unsigned i = 0; i < PART_COUNT; i++)
		fields[i] = field_append(&heap, parts[i]);
	struct file_sink file;
	struct encoder *encoder;
	file_sink_init(&file, memfd_create("trace", 0));
	ck_assert_ok(encoder_create(&file.sink, NULL, &encoder));
	encoder_begin_segment(encoder, 1);

	struct tracer_event event = { .time = 2, .pid = 5, .tid = 6, .heap = heap.data };
	event.kind = EVENT_insn_block;
	event.insn_block = (struct event_insn_block){
		.epoch = 1, .id = 7, .ip = 0x1000, .flow = BLOCK_RETURN, .shape = fields[SHAPE]
	};
	encoder_add(encoder, &event);
	event.kind = EVENT_insn_run;
	event.insn_run = (struct event_insn_run){
		1,
		RUN_AFTER_GAP,
		instructions,
		1,
		fields[BLOCKS],
		fields[STEPS],
		fields[MASKS],
		fields[CHANGES],
		fields[PAGES],
	};
	encoder_add(encoder, &event);
	encoder_flush(encoder, 3);
	ck_assert_ok(encoder_sync(encoder));
	encoder_destroy(encoder);
	ck_assert_ok(file_sink_finish(&file));
	int fd = file.fd;
	file_sink_deinit(&file);
	return fd;
}

static void insn_describe(const struct tracer_insn *insn, struct buf *text)
{
	buf_printf(text, "%lx:%u:%u", insn->ip, insn->length, insn->flags);
	for (const struct tracer_access *access = insn->accesses;
	     access < insn->accesses + insn->access_count; access++) {
		buf_printf(text, " %c%lx@%lx=", "RW"[access->write], access -> addr,
			   access -> phys);
		for (unsigned i = access->size; access->value && i--;)
			buf_printf(text, "%02x", access->value[i]);
	}
	buf_printf(text, ";");
}

/* Every instruction must be either given or counted as skipped. Returns how many were given. */
static uint64_t trace_describe(const struct bytes parts[PART_COUNT], uint64_t instructions,
			       struct buf *text)
{
	scoped_fd fd = trace_write(parts, instructions);
	struct tracer_reader *reader;
	struct tracer_insn_reader *insns;
	const struct tracer_insn *insn;
	uint64_t count = 0;
	lseek(fd, 0, SEEK_SET);
	ck_assert_ok(tracer_reader_open_fd(fd, &reader));
	ck_assert_ok(tracer_insn_reader_create(reader, &insns));
	text->size = 0;
	for (;; count++) {
		ck_assert_ok(tracer_insn_reader_next(insns, &insn));
		if (!insn)
			break;
		insn_describe(insn, text);
	}
	ck_assert_uint_eq(count + tracer_insn_reader_skipped(insns), instructions);
	tracer_insn_reader_destroy(insns);
	tracer_reader_close(reader);
	return count;
}

START_TEST(a_run_reads_as_specified)
{
	scoped(buf_deinit) struct buf text = { 0 };
	trace_describe(intact, 4, &text);
	ck_assert_str_eq((char *)text.data, "1000:2:4 W15010@9010=0002ffff;1002:1:2 R7ff8@0=;"
					    "1000:2:0 W15014@9014=00020000;1002:1:2 R7ff8@0=;");
	ck_assert_uint_eq(trace_describe(intact, 3, &text), 3);
	ck_assert_uint_eq(trace_describe(intact, UINT64_MAX, &text), 4);
}
END_TEST

START_TEST(damage_is_counted_and_stays_in_bounds)
{
	scoped(buf_deinit) struct buf text = { 0 };
	uint64_t seed = 1;
	for (unsigned part = 0; part < PART_COUNT; part++) {
		for (size_t at = 0; at < intact[part].size; at++) {
			struct bytes parts[PART_COUNT];
			unsigned char changed[16];
			memcpy(parts, intact, sizeof(parts));
			parts[part].size = at;
			uint64_t given = trace_describe(parts, 4, &text);
			ck_assert(given < 4 || part == PAGES);

			memcpy(changed, intact[part].data, intact[part].size);
			parts[part] = (struct bytes){ changed, intact[part].size };
			for (unsigned round = 0; round < 4; round++) {
				changed[at] = round ? (unsigned char)unit_random(&seed) : 0xff;
				trace_describe(parts, 4, &text);
			}
		}
	}
}
END_TEST

START_TEST(lanes_move_alike_without_ssse3)
{
	struct lane_shuffles pack, unpack;
	lane_shuffles_init(&pack, true);
	lane_shuffles_init(&unpack, false);
	vector lanes = { 0x101, 0x202, 0x303, 0x404, 0x505, 0x606, 0x707, 0x808 };
	const uint16_t packed[8] = { 0x202, 0x505, 0x808 };
	const uint16_t unpacked[8] = { 0, 0x202, 0, 0, 0x505, 0, 0, 0x808 };
	for (int native = 0; native <= pack.native; native++) {
		vector moved = lanes_shuffle(&pack, native, 0x92, lanes);
		ck_assert_mem_eq(&moved, packed, sizeof(packed));
		moved = lanes_shuffle(&unpack, native, 0x92, moved);
		ck_assert_mem_eq(&moved, unpacked, sizeof(unpacked));
	}
}
END_TEST

UNIT_MAIN(a_run_reads_as_specified, damage_is_counted_and_stays_in_bounds,
	  lanes_move_alike_without_ssse3)
