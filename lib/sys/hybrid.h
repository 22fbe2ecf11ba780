/* Processors with several kinds of core, each of which has a PMU of its own. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#define PMU_DIRECTORY "/sys/bus/event_source/devices/"

/*
 * Addresses a hardware counter to the PMU of this CPU. The kernel takes one that names no PMU for
 * the big cores', and refuses it on the others. `directory` is PMU_DIRECTORY outside tests.
 */
void counter_fit_cpu(const char *directory, uint32_t cpu, struct perf_event_attr *attr);
