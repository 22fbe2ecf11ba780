#include "unit.h"

#include <stdlib.h>
#include <string.h>

int unit_run(const char *name, const TTest *const *tests)
{
	Suite *suite = suite_create(name);
	TCase *tcase = tcase_create("all");
	tcase_set_timeout(tcase, 120);
	for (; *tests; tests++)
		tcase_add_test(tcase, *tests);
	suite_add_tcase(suite, tcase);
	SRunner *runner = srunner_create(suite);
	srunner_run_all(runner, CK_NORMAL);
	int failed = srunner_ntests_failed(runner);
	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

void unit_assert_fails(struct tracer_error *err, const char *text, const char *call)
{
	ck_assert_msg(err, "%s succeeded", call);
	ck_assert_msg(strstr(tracer_error_message(err), text), "%s: \"%s\" lacks \"%s\"", call,
		      tracer_error_message(err), text);
	tracer_error_destroy(err);
}

uint64_t unit_random(uint64_t *state)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (*state ^ (*state >> 32)) * 0xd6e8feb86659fd93ULL ^ (*state >> 27);
}
