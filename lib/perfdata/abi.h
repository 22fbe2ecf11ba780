/* What the perf tool adds to the kernel's ABI in a perf.data file. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#define PERF_MAGIC "PERFILE2"
#define PERF_MAGIC_SIZE 8
#define PERF_PIPE_HEADER_SIZE 16
#define PERF_RECORD_HEADER_SIZE 8
#define PERF_RECORD_SIZE_LIMIT UINT16_MAX
#define PERF_FEATURE_LIMIT 256
#define PERF_BUILD_ID_SIZE 20
#define PERF_NO_ID UINT32_MAX /* For a pid, tid or cpu. */
#define PERF_KERNEL_NAME "[kernel.kallsyms]"

struct perf_section {
	uint64_t offset, size;
};

struct perf_header {
	char magic[PERF_MAGIC_SIZE];
	uint64_t size;
	uint64_t attr_size; /* Of an attr and the section of its ids. */
	struct perf_section attrs, data, event_types;
	uint64_t features[PERF_FEATURE_LIMIT / 64];
};

enum perf_user_record {
	PERF_USER_ATTR = 64,
	PERF_USER_TRACING_DATA = 66,
	PERF_USER_BUILD_ID = 67,
	PERF_USER_FINISHED_ROUND = 68,
	PERF_USER_ID_INDEX = 69,
	PERF_USER_AUXTRACE_INFO = 70,
	PERF_USER_AUXTRACE = 71,
	PERF_USER_AUXTRACE_ERROR = 72,
	PERF_USER_THREAD_MAP = 73,
	PERF_USER_CPU_MAP = 74,
	PERF_USER_STAT = 76,
	PERF_USER_EVENT_UPDATE = 78,
	PERF_USER_TIME_CONV = 79,
	PERF_USER_FEATURE = 80,
	PERF_USER_COMPRESSED = 81,
	PERF_USER_FINISHED_INIT = 82,
	PERF_USER_COMPRESSED2 = 83,
};

enum perf_feature {
	PERF_FEATURE_BUILD_ID = 2,
	PERF_FEATURE_HOSTNAME = 3,
	PERF_FEATURE_OSRELEASE = 4,
	PERF_FEATURE_VERSION = 5,
	PERF_FEATURE_ARCH = 6,
	PERF_FEATURE_NRCPUS = 7,
	PERF_FEATURE_CPUDESC = 8,
	PERF_FEATURE_CPUID = 9,
	PERF_FEATURE_CMDLINE = 11,
	PERF_FEATURE_EVENT_DESC = 12,
	PERF_FEATURE_PMU_MAPPINGS = 16,
	PERF_FEATURE_DIR_FORMAT = 24,
};

/* Newer than some of the kernel headers that we build with. */
#define PERF_READ_LOST (1 << 4)
#define PERF_BRANCH_COUNTERS (1 << 19)

#define PERF_EVENT_UPDATE_NAME 2
#define PERF_MISC_BUILD_ID_SIZE (1 << 15)
#define PERF_AUXTRACE_INTEL_PT 1

/* The 64-bit words of Intel PT's AUXTRACE_INFO. Older files end early. */
enum perf_pt_info {
	PT_INFO_PMU_TYPE,
	PT_INFO_TIME_SHIFT,
	PT_INFO_TIME_MULT,
	PT_INFO_TIME_ZERO,
	PT_INFO_HAS_TIME_ZERO,
	PT_INFO_TSC_MASK,
	PT_INFO_NORETCOMP_MASK,
	PT_INFO_SWITCHES,
	PT_INFO_SNAPSHOT,
	PT_INFO_PER_CPU,
	PT_INFO_MTC_MASK,
	PT_INFO_MTC_PERIOD_MASK,
	PT_INFO_CPUID_15_EBX,
	PT_INFO_CPUID_15_EAX,
	PT_INFO_CYC_MASK,
	PT_INFO_NONTURBO_RATIO,
	PT_INFO_FILTER_SIZE,
	PT_INFO_COUNT,
};

/* Values of PT_INFO_SWITCHES. */
#define PT_SWITCHES_PER_TASK 2
#define PT_SWITCHES_CPU_WIDE 3

/* The body of an AUXTRACE record. size bytes follow it, which its header does not count. */
struct perf_auxtrace {
	uint64_t size, offset, reference;
	uint32_t index, tid, cpu, reserved;
};
