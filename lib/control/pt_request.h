/*
 * Intel PT's part of a "record" request: "aux_sample" in bytes, "pt_level", and "pt_ranges", a list
 * of [file offset, size] with a descriptor named "pt_range" for each.
 */
#pragma once

#define PT_RANGE_LIMIT 4
#define AUX_SAMPLE_MIN_SIZE 64
/* A perf record holds under 64 KiB, and some of the stack must fit beside it. */
#define AUX_SAMPLE_MAX_SIZE 49152
