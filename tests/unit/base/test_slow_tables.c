/* A walk waits for its rules, so tables that are made to be slow must be given up early. */
#include <dlfcn.h>

#include "symbols/inspector.h"
#include "tests/unit/unit.h"

/* libdw finds each of a thousand rows by running through the instructions before them. */
#define SLOW_FUNCTION(name, padding)                                              \
	void name(void);                                                          \
	__asm__(".pushsection .text; .balign 1024\n" #name ": .cfi_startproc\n"   \
		".rept " #padding "; .cfi_escape 0, 0, 0, 0, 0, 0, 0, 0; .endr\n" \
		".rept 1024; nop; .cfi_adjust_cfa_offset 8; .endr\n"              \
		".cfi_endproc; .popsection")

SLOW_FUNCTION(seconds_a_block, 150000);
SLOW_FUNCTION(under_the_limit_of_a_block, 2500);

static void problem_keep(void *problems, const char *text)
{
	buf_printf(problems, "%s", text);
}

/* How often the readers served the function's block before they refused it. */
static int served_before_refusal(void (*function)(void))
{
	Dl_info self;
	ck_assert(dladdr(function, &self));
	uint64_t offset = (uintptr_t)function - (uintptr_t)self.dli_fbase;
	scoped(buf_deinit) struct buf problems = { 0 };
	struct inspector_options options = { .on_problem = problem_keep, .arg = &problems };
	struct inspector *inspector;
	ck_assert_ok(inspector_create_local(&(struct local_options){ 0 }, &options, &inspector));
	struct object *object =
		object_create(bytes_of_string("/proc/self/exe"), bytes_of_string(""));
	struct bytes rules;
	int served = 0;
	while (served < 1000 && inspector_rules(inspector, object, offset, &rules))
		served++;
	object_put(object);
	inspector_destroy(inspector);
	ck_assert(problems.size && strstr((char *)problems.data, "unwind tables took too long"));
	return served;
}

START_TEST(one_slow_block_is_cut_short)
{
	ck_assert_int_eq(served_before_refusal(seconds_a_block), 0);
}
END_TEST

START_TEST(many_slow_blocks_add_up)
{
	ck_assert_int_gt(served_before_refusal(under_the_limit_of_a_block), 1);
}
END_TEST

UNIT_MAIN(one_slow_block_is_cut_short, many_slow_blocks_add_up)
