/* Which instructions make way for patches, in x86-64 code that is assembled by hand. */
#include "base/util.h"
#include "patch/windows.h"
#include "tests/unit/unit.h"

#define START 0x1000
#define SIZE_LIMIT 32

/*
 * `landings` has a character for each byte: '.' in the function, ' ' after it, and 'L' where
 * something else leads. In `expected`, 'E' starts the entry's window and 'W' another, '-' goes on
 * with one, and NULL is a refusal.
 */
static void assert_windows(const char *code, const char *landings, const char *expected)
{
	if (!patch_isa_native())
		return;
	uint8_t marks[SIZE_LIMIT] = { 0 };
	char found[SIZE_LIMIT] = "";
	struct patch_function function = {
		.start = START,
		.size = (uint32_t)strcspn(landings, " "),
		.code = { (const unsigned char *)code, strlen(landings) },
		.landings = marks,
	};
	for (size_t i = 0; landings[i]; i++)
		marks[i] = landings[i] == 'L' ? LANDING_DIRECT : 0;
	ck_assert_ok(windows_choose(&function, false));
	memset(found, '.', function.size);
	vec_for_each(&function.windows, window) {
		memset(found + window->address - START, '-', window->size);
		found[window->address - START] = 'W';
	}
	vec_for_each(&function.sites, site)
		if (site->is_entry)
			found[site->address - START] = 'E';
	ck_assert_pstr_eq(function.refusal ? NULL : found, expected);
	vec_deinit(&function.windows);
	vec_deinit(&function.sites);
}

START_TEST(a_return_takes_padding_only_if_nothing_leads_there)
{
	/* xor eax, eax; ret; a nop of four bytes */
	assert_windows("\x31\xc0\xc3\x0f\x1f\x40\x00", "...    ", "..E");
	assert_windows("\x31\xc0\xc3\x0f\x1f\x40\x00", "... L  ", NULL);
	assert_windows("\x31\xc0\xc3\x0f\x1f\x00\x55", "...    ", NULL);
}
END_TEST

START_TEST(the_first_instruction_stays)
{
	assert_windows("\xb8\x01\0\0\0\xc3", "......", NULL); /* mov eax, 1; ret */
	assert_windows("\xc3\xcc\xcc\xcc\xcc", ".    ", NULL);
}
END_TEST

START_TEST(an_entry_comes_before_the_arguments_change)
{
	assert_windows("\x31\xff\xb8\x01\0\0\0\xc3", "........", "..W-----"); /* xor edi, edi */
	assert_windows("\x31\xdb\xb8\x01\0\0\0\xc3", "........", "..E-----"); /* xor ebx, ebx */
}
END_TEST

START_TEST(a_call_stays_where_it_returns_to)
{
	/* push rbx; call; pop rbx; ret */
	assert_windows("\x53\xe8\0\1\0\0\x5b\xc3\x0f\x1f\x00", "........   ", ".E----W-");
	assert_windows("\x53\xe8\0\1\0\0\x5b\xc3", "........", NULL);
}
END_TEST

START_TEST(a_landing_ends_a_window_unless_its_jump_is_inside)
{
	/* test edi, edi; je 1f; inc eax; 1: ret */
	assert_windows("\x85\xff\x74\x02\xff\xc0\xc3", ".......", "..E----");
	assert_windows("\x85\xff\x74\x02\xff\xc0\xc3", "......L", NULL);
}
END_TEST

START_TEST(a_loop_is_no_entry)
{
	/* push rbx; 1: dec rax; jnz 1b; pop rbx; ret */
	assert_windows("\x53\x48\xff\xc8\x75\xfb\x5b\xc3\x0f\x1f\x00", "........   ", ".W------");
}
END_TEST

START_TEST(system_calls_and_computed_jumps_are_left_alone)
{
	assert_windows("\x31\xc0\x31\xdb\x0f\x05\xc3", ".......", NULL);
	/* lea rax, 1f; jmp rax; 1: ret */
	assert_windows("\x48\x8d\x05\x02\0\0\0\xff\xe0\xc3\x0f\x1f\x40\x00", "..........    ",
		       NULL);
}
END_TEST

UNIT_MAIN(a_return_takes_padding_only_if_nothing_leads_there, the_first_instruction_stays,
	  an_entry_comes_before_the_arguments_change, a_call_stays_where_it_returns_to,
	  a_landing_ends_a_window_unless_its_jump_is_inside, a_loop_is_no_entry,
	  system_calls_and_computed_jumps_are_left_alone)
