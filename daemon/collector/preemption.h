/* Keeps hooks from being skipped on kernels that preempt them. */
#pragma once

#include "collector/collector.h"

/* After the sources have chosen their programs, and before the load. */
void preemption_choose_programs(struct collector *collector);
struct tracer_error *preemption_attach_programs(struct collector *collector);
