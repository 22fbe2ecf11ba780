/* The table of system calls against the C library's numbers, and decoding of malformed events. */
#include <sys/syscall.h>

#include "base/util.h"
#include "syscall/decode.h"
#include "syscall/selection.h"
#include "tests/unit/unit.h"

START_TEST(both_tables_have_their_own_numbers)
{
	char buffer[SYSCALL_NAME_SIZE];
	ck_assert_int_eq(syscall_number("openat", false), SYS_openat);
	ck_assert_int_eq(syscall_info(SYS_openat)->path_arg, 1);
	ck_assert_int_eq(syscall_info(SYS_mmap)->arg_count, 6);
	ck_assert_str_eq(syscall_name(SYSCALL_NR_32BIT + 20, buffer), "getpid");
	ck_assert_str_eq(syscall_name(462, buffer), "mseal");
	ck_assert_str_eq(syscall_name(UINT32_MAX, buffer), "syscall_4294967295");
	for (uint32_t nr = 0; nr <= SYS_rseq; nr++)
		ck_assert_ptr_nonnull(syscall_info(nr));
}
END_TEST

START_TEST(a_list_that_starts_by_removing_starts_from_all)
{
	struct syscall_selection selection = { 0 };
	ck_assert_ok(syscall_select(&selection, "!%memory"));
	ck_assert_ok(syscall_select(&selection, "brk"));
	ck_assert(syscall_selected(&selection, SYS_read) && syscall_selected(&selection, SYS_brk));
	ck_assert(!syscall_selected(&selection, SYS_mmap));
	ck_assert_fails(syscall_select(&selection, "fsnyc"), "'fsync'");
}
END_TEST

START_TEST(any_bytes_decode_to_one_safe_line)
{
	uint64_t seed = 1;
	scoped(buf_deinit) struct buf text = { 0 };
	bool safe = true;
	for (int round = 0; round < 40000; round++) {
		size_t size = unit_random(&seed) % 40;
		scoped_free unsigned char *heap = malloc(size + 1);
		for (size_t i = 0; i < size; i++)
			heap[i] = (unsigned char)(unit_random(&seed) % (i < 2 ? 11 : 256));
		struct tracer_event event = { .kind = EVENT_syscall, .heap = heap };
		for (size_t i = 0; i < EVENT_FIELD_LIMIT; i++)
			event.fields[i] = unit_random(&seed) >> unit_random(&seed) % 64;
		event.syscall.nr = (uint64_t)round % 1500;
		event.syscall.path = event.syscall.detail = event.syscall.data =
			field_span(0, size);
		text.size = 0;
		syscall_put(&text, &event, "\x1b[2J", "a\nb");
		for (size_t i = 0; i < text.size; i++)
			safe &= text.data[i] >= ' ';
	}
	ck_assert(safe && text.size);
}
END_TEST

UNIT_MAIN(both_tables_have_their_own_numbers, a_list_that_starts_by_removing_starts_from_all,
	  any_bytes_decode_to_one_safe_line)
