/* The encoding is the one that linux/perf_event.h gives beside PERF_PMU_TYPE_SHIFT. */
#include <stdio.h>
#include <stdlib.h>

#include "sys/hybrid.h"
#include "tests/unit/unit.h"

static char directory[] = "/tmp/tracer-pmus-XXXXXX";

static void shell(const char *script)
{
	setenv("PMUS", directory, 1);
	/* NOLINTNEXTLINE(cert-env33-c): the script is a constant. */
	ck_assert_int_eq(system(script), 0);
}

static struct perf_event_attr fitted(uint32_t cpu, uint32_t type, uint64_t config)
{
	struct perf_event_attr attr = { .type = type, .config = config };
	counter_fit_cpu(directory, cpu, &attr);
	return attr;
}

START_TEST(each_kind_of_core_gets_its_own_pmu)
{
	ck_assert_ptr_nonnull(mkdtemp(directory));
	ck_assert_uint_eq(fitted(9, PERF_TYPE_HARDWARE, 1).config, 1);
	ck_assert_uint_eq(fitted(9, PERF_TYPE_RAW, 0xc0).type, PERF_TYPE_RAW);

	shell("cd $PMUS && mkdir cpu_core cpu_atom && echo 4 >cpu_core/type && "
	      "echo 0-7 >cpu_core/cpus && echo 10 >cpu_atom/type && echo 8,9-15 >cpu_atom/cpus");
	ck_assert_uint_eq(fitted(7, PERF_TYPE_HARDWARE, 1).config, 0x400000001);
	ck_assert_uint_eq(fitted(8, PERF_TYPE_HARDWARE, 1).config, 0xa00000001);
	ck_assert_uint_eq(fitted(15, PERF_TYPE_HW_CACHE, 0x10002).config, 0xa00010002);
	ck_assert_uint_eq(fitted(9, PERF_TYPE_RAW, 0xc0).type, 10);
	ck_assert_uint_eq(fitted(9, PERF_TYPE_RAW, 0xc0).config, 0xc0);
	ck_assert_uint_eq(fitted(9, PERF_TYPE_SOFTWARE, 2).config, 2);
	shell("rm -r $PMUS");
}
END_TEST

UNIT_MAIN(each_kind_of_core_gets_its_own_pmu)
