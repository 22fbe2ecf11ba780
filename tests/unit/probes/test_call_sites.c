/* Where probes go, in code that is assembled by hand. */
#include "arch/arch.h"
#include "base/util.h"
#include "probes/sites.h"
#include "tests/unit/unit.h"

#define START 0x1000

static bool find_only(void *code, uint64_t address, struct code_range *ret)
{
	*ret = (struct code_range){ START, *(struct bytes *)code };
	return address - START < ret->code.size;
}

/* A digit for each byte of code: its roles among entry (1), return (2) and leaving (4). */
static void assert_sites(const char *code, const char *expected, uint32_t entry_only)
{
	struct bytes bytes = { (const unsigned char *)code, strlen(expected) };
	scoped(call_sites_deinit) struct call_sites sites = { .find = find_only, .arg = &bytes };
	ck_assert_ok(call_sites_add(&sites, START, 1, SITE_ENTRY));
	ck_assert_ok(call_sites_finish(&sites));
	char found[32] = "";
	for (size_t i = 0; i < bytes.size; i++) {
		const struct map_entry *site = map_find(&sites.cookies, START + i);
		unsigned roles = site ? COOKIE_ROLES(site->value) : 0;
		found[i] = (char)('0' + (roles & (SITE_ENTRY | SITE_RETURN)) +
				  (roles & SITE_LEAVE ? 4 : 0));
	}
	ck_assert_str_eq(found, expected);
	ck_assert_uint_eq(sites.entry_only, entry_only);
}

START_TEST(the_entry_moves_only_while_the_arguments_stand)
{
	assert_sites("\xf3\x0f\x1e\xfa\x53\x5b\xc3", "0000102", 0); /* endbr64; push; pop; ret */
	assert_sites("\x31\xff\x53\x5b\xc3", "10002", 0);	    /* xor edi, edi; ... */
	assert_sites("\xc5\xf8\x77\xc3", "0003", 0);		    /* vzeroupper; ret */
}
END_TEST

START_TEST(bytes_that_only_look_like_returns_are_left_alone)
{
	assert_sites("\x53\xb0\xc3\x5b\xc3", "10002", 0); /* push; mov al, 0xc3; pop; ret */
	assert_sites("\x53\xeb\x01\xb0\xc3", "10000", 1); /* A jump into that mov. */
	assert_sites("\x53\x5b\xc3\xc3\x06", "10000", 1); /* Data that does not decode. */
	assert_sites("\x53\x5b\xc3\xc3\xc3", "10200", 0); /* Data that does. */
}
END_TEST

START_TEST(a_switch_is_no_tail_call)
{
	assert_sites("\x53\x5b\xff\xe0", "1040", 0);	       /* push; pop; jmp rax */
	assert_sites("\x53\xff\xe0\x5b\xc3", "10002", 0);      /* The frame still stands. */
	assert_sites("\x48\x01\xd1\xff\xe1\xc3", "100002", 0); /* add rcx, rdx; jmp rcx; ret */
}
END_TEST

#define CONDITION(suffix)                                                                     \
	({                                                                                    \
		bool set_;                                                                    \
		__asm__("cmp %2, %1; set" suffix " %0" : "=q"(set_) : "r"(a), "r"(b) : "cc"); \
		set_;                                                                         \
	})

START_TEST(conditions_agree_with_the_cpu)
{
	static const long values[] = { 0, 1, 2, -1, INT64_MIN, INT64_MAX };
	for (size_t i = 0; i < ARRAY_SIZE(values) * ARRAY_SIZE(values); i++) {
		long a = values[i / ARRAY_SIZE(values)], b = values[i % ARRAY_SIZE(values)];
		bool holds[] = { CONDITION("o"), CONDITION("b"), CONDITION("e"), CONDITION("be"),
				 CONDITION("s"), CONDITION("p"), CONDITION("l"), CONDITION("le") };
		uint64_t flags = (uint64_t)(holds[1] | holds[5] << 2 | holds[2] << 6 |
					    holds[4] << 7 | holds[0] << 11);
		for (unsigned code = 0; code < CONDITION_ALWAYS; code++)
			ck_assert(arch_native()->condition_holds(code, flags) ==
				  (holds[code / 2] ^ (code & 1)));
	}
}
END_TEST

UNIT_MAIN(the_entry_moves_only_while_the_arguments_stand,
	  bytes_that_only_look_like_returns_are_left_alone, a_switch_is_no_tail_call,
	  conditions_agree_with_the_cpu)
