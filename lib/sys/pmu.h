/* The cores' PMUs. A processor with several kinds of core has one for each. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct perf_event_attr; /* libpfm4 has a definition of its own. */

#define PMU_DIRECTORY "/sys/bus/event_source/devices/"

/* In all of these, `directory` is PMU_DIRECTORY outside tests. */

/* The number that perf_event_open() knows the PMU by; 0 if there is none of that name. */
uint32_t pmu_type(const char *directory, const char *pmu);
/* "cpu" if all cores are alike. Else "cpu_core", "cpu_atom", ...; the same pointer each time. */
const char *pmu_of_cpu(const char *directory, uint32_t cpu);

/*
 * Addresses a hardware counter to the PMU of this CPU. The kernel takes one that names no PMU for
 * the big cores', and refuses it on the others.
 */
void counter_fit_cpu(const char *directory, uint32_t cpu, struct perf_event_attr *attr);

/*
 * Sets the type and configuration of an event that the kernel lists for this CPU, such as
 * "mem-loads". These are the kernel's, not libpfm4's, since the kernel checks what it lists.
 */
bool pmu_event_find(const char *directory, uint32_t cpu, const char *name,
		    struct perf_event_attr *attr);
