#include <jansson.h>

#include "base/util.h"
#include "tests/unit/unit.h"
#include "text/safe.h"
#include "text/suggest.h"
#include "text/units.h"

static void assert_fitted(const char *text, size_t max_width, const char *wanted, size_t width)
{
	scoped(buf_deinit) struct buf out = { 0 };
	ck_assert_uint_eq(text_put_fitted(&out, bytes_of_string(text), max_width), width);
	ck_assert_str_eq(text_string(&out), wanted);
}

START_TEST(text_is_measured_and_cut_by_columns)
{
	assert_fitted("exactly", 7, "exactly", 7);
	assert_fitted("too long", 7, "too ...", 7);
	assert_fitted("abc", 1, ".", 1);
	assert_fitted("\u6f22\u5b57\u6f22\u5b57", 6, "\u6f22...", 5);
	assert_fitted("a\033[m\n", 20, "a\\x1b[m\\n", 9);
	assert_fitted("\xc2\x9b\xe2\x82", 20, "\\xc2\\x9b\\xe2\\x82", 16);
}
END_TEST

START_TEST(any_bytes_make_json_that_jansson_reads_back)
{
	uint64_t state = 1;
	for (int round = 0; round < 5000; round++) {
		uint64_t random = unit_random(&state);
		struct bytes text = { (const unsigned char *)&random, sizeof(random) };
		scoped(buf_deinit) struct buf json = { 0 };
		scoped(buf_deinit) struct buf valid = { 0 };
		text_put_json(&json, text);
		text_put_utf8(&valid, text);
		json_t *parsed = json_loads(text_string(&json), JSON_DECODE_ANY, NULL);
		ck_assert_pstr_eq(json_string_value(parsed), text_string(&valid));
		json_decref(parsed);
	}
}
END_TEST

START_TEST(units_round_into_the_next)
{
	ck_assert(!strcmp(human_duration(999).text, "999 ns"));
	ck_assert(!strcmp(human_duration(999600).text, "1.00 ms"));
	ck_assert(!strcmp(human_duration(7200 * SEC).text, "7200 s"));
	ck_assert(!strcmp(human_size(1536).text, "1.50 KiB"));
	ck_assert(!strcmp(human_count(UINT64_MAX).text, "18,446,744,073,709,551,615"));
}
END_TEST

START_TEST(only_near_names_are_suggested)
{
	struct suggestion near = { .typed = "reocrd" }, far = { .typed = "xyzzy" };
	const char *const names[] = { "report", "record", "top" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		suggestion_offer(&near, names[i]);
		suggestion_offer(&far, names[i]);
	}
	ck_assert_pstr_eq(near.best, "record");
	ck_assert_ptr_null(far.best);
}
END_TEST

UNIT_MAIN(text_is_measured_and_cut_by_columns, any_bytes_make_json_that_jansson_reads_back,
	  units_round_into_the_next, only_near_names_are_suggested)
