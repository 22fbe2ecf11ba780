#include "collector/pt/pmu.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/util.h"
#include "pt_processor.h"

#define PMU_DIRECTORY "/sys/bus/event_source/devices/intel_pt"
/* An MTC packet every 8 crystal ticks, and a PSB every 16 KiB: a few percent of the stream. */
#define USUAL_PERIOD 3

/* Reads "A", or "A" and "B" with one character between, after the prefix. Returns how many. */
static int numbers_read(int dir, const char *path, const char *prefix, int base, uint64_t ret[2])
{
	scoped(buf_deinit) struct buf file = { 0 };
	struct tracer_error *err = read_file_at(dir, path, KIB, &file);
	bool usable = !err && !strncmp((char *)file.data, prefix, strlen(prefix));
	tracer_error_destroy(err);
	ret[0] = ret[1] = 0;
	if (!usable)
		return 0;
	int count = 0;
	for (char *text = (char *)file.data + strlen(prefix), *end; count < 2;
	     text = end + !!*end) {
		ret[count] = strtoull(text, &end, base);
		if (end == text)
			break;
		count++;
	}
	return count;
}

/* 0 if the file is absent. */
static uint64_t number_read(int dir, const char *path, int base)
{
	uint64_t numbers[2];
	numbers_read(dir, path, "", base, numbers);
	return numbers[0];
}

/* Sets a term where the PMU's format puts it, and in the trace's copy at trace_bit. */
static void term_set(struct pt_pmu *pmu, int dir, const char *format, int trace_bit, uint64_t value)
{
	uint64_t bits[2];
	if (!numbers_read(dir, format, "config:", 10, bits) || bits[0] >= 64)
		return;
	pmu->config |= value << bits[0];
	pmu->facts.config |= value << trace_bit;
}

/* The highest period on offer that is at most the wanted one, else the lowest. */
static unsigned period_choose(uint64_t offered, unsigned wanted)
{
	uint64_t low_enough = offered & ((2ULL << wanted) - 1);
	return low_enough ? 63 - __builtin_clzll(low_enough) : __builtin_ctzll(offered);
}

static void config_choose(struct pt_pmu *pmu, int dir, bool dense_sync)
{
	term_set(pmu, dir, "format/pt", PT_CONFIG_PT, 1);
	term_set(pmu, dir, "format/branch", PT_CONFIG_BRANCH, 1);
	term_set(pmu, dir, "format/tsc", PT_CONFIG_TSC, 1);

	uint64_t mtc_periods = number_read(dir, "caps/mtc_periods", 16);
	if (number_read(dir, "caps/mtc", 16) && mtc_periods) {
		term_set(pmu, dir, "format/mtc", PT_CONFIG_MTC, 1);
		term_set(pmu, dir, "format/mtc_period", PT_CONFIG_MTC_PERIOD,
			 period_choose(mtc_periods, USUAL_PERIOD));
	}
	uint64_t psb_periods = number_read(dir, "caps/psb_periods", 16);
	if (number_read(dir, "caps/psb_cyc", 16) && psb_periods)
		term_set(pmu, dir, "format/psb_period", PT_CONFIG_PSB_PERIOD,
			 period_choose(psb_periods, dense_sync ? 0 : USUAL_PERIOD));
}

struct tracer_error *pt_pmu_discover(bool dense_sync, struct pt_pmu *ret)
{
	scoped_fd dir = open(PMU_DIRECTORY, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0)
		return tracer_error_create(
			-ENODEV, "this machine has no Intel PT (it needs an Intel CPU, and "
				 "few virtual machines pass it on); -e insn gives exact "
				 "instructions in software, and -e cpu samples");
	struct pt_pmu pmu = {
		.type = number_read(dir, "type", 10),
		.filter_count = number_read(dir, "nr_addr_filters", 10),
		.facts.nonturbo_ratio = number_read(dir, "max_nonturbo_ratio", 10),
	};
	uint64_t ratio[2];
	numbers_read(dir, "tsc_art_ratio", "", 10, ratio);
	pmu.facts.cpuid_15_ebx = ratio[0];
	pmu.facts.cpuid_15_eax = ratio[1];
	cpu_identify(&pmu.facts);
	config_choose(&pmu, dir, dense_sync);
	*ret = pmu;
	return NULL;
}
