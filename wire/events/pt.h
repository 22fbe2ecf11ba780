/*
 * Kinds 48-55: Intel PT, as capture and perf.data import write it and the decoder reads it.
 * pt_config, pt_clock and pt_object come before the first bytes that need them, and again in every
 * checkpoint. Mappings and tasks are the ordinary kinds.
 */
#pragma once

/* clang-format off */
#define PT_EVENTS(X) \
	/* \
	 * config is perf_event_attr's, in the layout of enum pt_config_bit. The CPU's facts are 0 \
	 * where unknown. filter is the text that PERF_EVENT_IOC_SET_FILTER took. \
	 */ \
	X(48, pt_config, F(ADDR, config) F(UINT, flags) F(UINT, family) F(UINT, model) \
			 F(UINT, stepping) F(UINT, cpuid_15_eax) F(UINT, cpuid_15_ebx) \
			 F(UINT, nonturbo_ratio) F(TEXT, filter)) \
	/* \
	 * From here on, a TSC value is the trace's time zero + (tsc * mult >> shift), the product \
	 * taken in 128 bits and the sum modulo 2^64. Absent if PT has no usable time. \
	 */ \
	X(49, pt_clock, F(DELTA, zero) F(UINT, mult) F(UINT, shift)) \
	/* \
	 * The next bytes of one stream: the event's cpu's, or its tid's if it has no cpu. They were \
	 * produced before the event's time. offset counts the stream's bytes; tsc is a whole TSC \
	 * value from about then, which completes the 56 bits of TSC packets, or 0. \
	 */ \
	X(50, pt_data, F(DELTA, offset) F(UINT, flags) F(DELTA, tsc) F(DATA, data)) \
	/* \
	 * The event's thread began (out is 0) or ceased to run on the event's cpu. tsc is when, \
	 * exactly, or 0 to derive that from the event's time. A checkpoint restates who runs. \
	 */ \
	X(51, pt_switch, F(UINT, out) F(DELTA, tsc)) \
	/* \
	 * The bytes that led up to the sample with the same time and tid, which is the next event \
	 * of the thread. They start anywhere, so decoding begins at their first PSB. \
	 */ \
	X(52, pt_sample, F(DELTA, tsc) F(DATA, data)) \
	/* \
	 * Mappings with this identity (as in the mapping kind; "[kernel]" for the kernel) have \
	 * their code and symbols in the attachment of this key. It may follow the mapping. \
	 */ \
	X(53, pt_object, F(ADDR, key) F(UINT, device) F(UINT, inode) F(UINT, generation) \
			 F(TEXT, path) F(DATA, build_id))
/* clang-format on */

/*
 * The attachment of a pt_object. All numbers are varints. Offsets are in the object's file, or
 * addresses where there is no file.
 *
 *   the number of ranges; for each, ascending: offset, the address that objdump gives it, sized
 * code the number of symbols; for each, ascending: offset less the previous one's, size, sized name
 */

/* The PMU's bits, which are also those of the IA32_RTIT_CTL register. */
enum pt_config_bit {
	PT_CONFIG_PT = 0,
	PT_CONFIG_CYC = 1,
	PT_CONFIG_MTC = 9,
	PT_CONFIG_TSC = 10,
	PT_CONFIG_NORETCOMP = 11,
	PT_CONFIG_BRANCH = 13,
	PT_CONFIG_MTC_PERIOD = 14, /* Four bits, like the next. */
	PT_CONFIG_PSB_PERIOD = 24,
};

enum pt_config_flag {
	PT_USER = 1,
	PT_KERNEL = 2,
	PT_PER_THREAD = 4, /* Streams are threads, not CPUs; there is no pt_switch. */
	PT_CPU_WIDE = 8,   /* A stream holds whatever ran on its CPU, not only the targets. */
	PT_SNAPSHOT = 16,  /* Streams are the newest bytes at each snapshot. */
	PT_SAMPLED = 32,   /* There is pt_sample, and no pt_data. */
};

enum pt_data_flag {
	/* These do not continue the stream's last bytes: drop all state and find the next PSB. */
	PT_DATA_GAP = 1,
	/* The CPU could not trace for part of the time, so expect errors inside. */
	PT_DATA_HOLES = 2,
};
