#include "base/cursor.h"
#include "base/intern.h"
#include "base/io.h"
#include "base/map.h"
#include "base/pair_index.h"
#include "base/parse.h"
#include "base/util.h"
#include "tests/unit/unit.h"

START_TEST(map_agrees_with_an_array)
{
	enum {
		KEYS = 300
	};
	uint64_t truth[KEYS] = { 0 }, seed = 1;
	scoped(map_deinit) struct map map = { 0 };
	for (int step = 0; step < 20000; step++) {
		uint64_t key = unit_random(&seed) % KEYS;
		truth[key] = unit_random(&seed) % 3;
		if (truth[key])
			map_insert(&map, key << 40)->value = truth[key];
		else
			map_remove(&map, key << 40);
		size_t count = 0, wrong = 0;
		for (key = 0; step % 50 == 0 && key < KEYS; key++) {
			struct map_entry *entry = map_find(&map, key << 40);
			wrong += (entry ? entry->value : 0) != truth[key];
			count += !!truth[key];
		}
		ck_assert(step % 50 || (!wrong && map.count == count));
	}
}
END_TEST

START_TEST(pair_index_agrees_with_a_table)
{
	enum {
		SIDE = 50
	};
	uint32_t truth[SIDE][SIDE] = { 0 }, rows[SIDE * SIDE][3], count = 0, wrong = 0;
	uint64_t seed = 1;
	scoped(pair_index_deinit) struct pair_index index = { 0 };
	for (int step = 0; step < 20000; step++) {
		uint32_t a = unit_random(&seed) % SIDE, b = unit_random(&seed) % SIDE;
		uint32_t *slot = pair_index_slot(&index, rows, sizeof(rows[0]), count, a, b);
		wrong += *slot != truth[a][b];
		if (!truth[a][b]) {
			memcpy(rows[count], (uint32_t[]){ a, b, (uint32_t)step }, sizeof(rows[0]));
			*slot = truth[a][b] = ++count;
		}
	}
	ck_assert(!wrong && count > SIDE * SIDE / 2);
}
END_TEST

START_TEST(interned_keys_keep_their_ids_and_places)
{
	scoped(intern_deinit) struct intern table = { 0 };
	const unsigned char *first = intern_get(&table, intern_add(&table, "a\0b", 3)).data;
	for (uint32_t i = 0; i < 50000; i++)
		if (intern_add(&table, &i, sizeof(i)) != i + 2)
			ck_abort();
	ck_assert_uint_eq(intern_add(&table, "a\0b", 3), 1);
	ck_assert_uint_eq(intern_find(&table, "a\0c", 3), 0);
	ck_assert_ptr_eq(intern_get(&table, 1).data, first);
}
END_TEST

START_TEST(varints_are_leb128_and_cut_ones_fail)
{
	scoped(buf_deinit) struct buf buf = { 0 };
	buf_put_varint(&buf, 624485);
	ck_assert_mem_eq(buf.data, "\xe5\x8e\x26", 3);
	buf_put_varint(&buf, UINT64_MAX);
	for (size_t size = 0; size <= buf.size; size++) {
		struct cursor cur = cursor_of((struct bytes){ buf.data, size });
		cursor_varint(&cur);
		ck_assert_int_eq(cursor_varint(&cur) == UINT64_MAX, size == buf.size);
		ck_assert_int_eq(cur.failed, size < buf.size);
	}
}
END_TEST

START_TEST(sizes_and_durations_as_people_type_them)
{
	static const struct {
		struct tracer_error *(*parse)(const char *, uint64_t *);
		const char *text;
		uint64_t value;
	} good[] = {
		{ parse_size, "512", 512 },
		{ parse_size, " 64 kB ", 65536 },
		{ parse_size, "1.5GiB", 1610612736 },
		{ parse_duration, "5", 5000000000 },
		{ parse_duration, ".25S", 250000000 },
		{ parse_duration, "1h 30m", 5400000000000 },
		{ parse_duration, "10\xc2\xb5s", 10000 },
		{ parse_number, "010", 10 },
		{ parse_number, "0x10", 16 },
	};
	uint64_t value;
	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		ck_assert_ok(good[i].parse(good[i].text, &value));
		ck_assert_uint_eq(value, good[i].value);
	}
	const char *bad[] = {
		"", "-1", "1,5", "1 2", "k", "1x", "1..2", "99999999999999999999999"
	};
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		ck_assert_fails(parse_size(bad[i], &value), "not a size");
		ck_assert_fails(parse_duration(bad[i], &value), "not a duration");
		ck_assert_fails(parse_number(bad[i], &value), "not a whole number");
	}
}
END_TEST

static struct tracer_error *add_bit(void *bits, uint32_t number)
{
	*(uint64_t *)bits |= 1ULL << number;
	return NULL;
}

START_TEST(ranges)
{
	uint64_t bits = 0;
	ck_assert_ok(parse_ranges("0, 2-4,9\n", add_bit, &bits));
	ck_assert_uint_eq(bits, 0x21d);
	ck_assert_fails(parse_ranges("3-1", add_bit, &bits), "not a list");
	ck_assert_fails(parse_ranges("1,", add_bit, &bits), "not a list");
	ck_assert_fails(parse_ranges("0-2000000000", add_bit, &bits), "more than");
}
END_TEST

START_TEST(errors_gather_context)
{
	struct tracer_error *err =
		tracer_error_wrap(tracer_error_create(ENOENT, "open %s", "x"), "start");
	ck_assert_int_eq(tracer_error_errno(err), ENOENT);
	ck_assert_fails(err, "start: open x: No such file or directory");
	scoped(buf_deinit) struct buf buf = { 0 };
	ck_assert_fails(read_file_at(-1, "/dev/zero", 10000, &buf), "longer than 10000");
}
END_TEST

UNIT_MAIN(map_agrees_with_an_array, pair_index_agrees_with_a_table,
	  interned_keys_keep_their_ids_and_places, varints_are_leb128_and_cut_ones_fail,
	  sizes_and_durations_as_people_type_them, ranges, errors_gather_context)
