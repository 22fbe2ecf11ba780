/* What every unit test program shares. */
#pragma once

#include <check.h>

#include "base/error.h"

/* Defines main() to run the listed tests. */
#define UNIT_MAIN(...)                                        \
	int main(void)                                        \
	{                                                     \
		const TTest *tests[] = { __VA_ARGS__, NULL }; \
		return unit_run(__FILE__, tests);             \
	}

int unit_run(const char *name, const TTest *const *tests);

#define ck_assert_ok(call)                                                         \
	do {                                                                       \
		struct tracer_error *err_ = (call);                                \
		ck_assert_msg(!err_, "%s: %s", #call, tracer_error_message(err_)); \
	} while (0)

/* The call must fail with a message that contains the text. */
#define ck_assert_fails(call, text) unit_assert_fails((call), (text), #call)
void unit_assert_fails(struct tracer_error *err, const char *text, const char *call);

/* A seeded generator, so that a failure repeats. */
uint64_t unit_random(uint64_t *state);
