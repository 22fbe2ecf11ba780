/* The encoding is the one that linux/perf_event.h gives beside PERF_PMU_TYPE_SHIFT. */
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sys/counters.h"
#include "sys/pmu.h"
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

/* As an Alder Lake's sysfs describes them. */
START_TEST(listed_events_differ_by_core)
{
	memset(strrchr(directory, '-') + 1, 'X', 6);
	ck_assert_ptr_nonnull(mkdtemp(directory));
	shell("cd $PMUS && mkdir -p cpu_core/events cpu_atom/events && echo 4 >cpu_core/type && "
	      "echo 0-7 >cpu_core/cpus && echo 10 >cpu_atom/type && echo 8-15 >cpu_atom/cpus && "
	      "echo event=0xcd,umask=0x1,ldlat=3 >cpu_core/events/mem-loads && "
	      "echo event=0x03,umask=0x82 >cpu_core/events/mem-loads-aux && "
	      "echo event=0xd0,umask=0x5,ldlat=3 >cpu_atom/events/mem-loads");
	struct perf_event_attr attr = { 0 };
	ck_assert(pmu_event_find(directory, 7, "mem-loads", &attr));
	ck_assert(attr.type == 4 && attr.config == 0x1cd && attr.config1 == 3);
	ck_assert(pmu_event_find(directory, 7, "mem-loads-aux", &attr));
	ck_assert(attr.type == 4 && attr.config == 0x8203 && attr.config1 == 0);
	ck_assert(pmu_event_find(directory, 8, "mem-loads", &attr));
	ck_assert(attr.type == 10 && attr.config == 0x5d0 && attr.config1 == 3);
	ck_assert(!pmu_event_find(directory, 8, "mem-loads-aux", &attr));
	shell("rm -r $PMUS");
}
END_TEST

/* Skylake's event and unit mask, as Intel's manual gives them. */
START_TEST(the_makers_names)
{
	setenv("LIBPFM_FORCE_PMU", "skl", 1);
	struct perf_event_attr attr = { 0 };
	bool found = counter_find("mem_load_retired.l3_miss", &attr);
	ck_assert(found == !pmu_type(PMU_DIRECTORY, "cpu_core"));
	ck_assert(!found || (attr.type == PERF_TYPE_RAW && attr.config == 0x20d1));
	const char *refused[] = { "mem_load_retired.l9_miss",
				  "mem_load_retired.l3_miss.u",
				  "mem_load_retired:l3_miss",
				  "r12345678123456789",
				  ".",
				  "" };
	for (size_t i = 0; i < sizeof(refused) / sizeof(*refused); i++)
		ck_assert_msg(!counter_find(refused[i], &attr), "%s", refused[i]);
}
END_TEST

UNIT_MAIN(each_kind_of_core_gets_its_own_pmu, listed_events_differ_by_core, the_makers_names)
