/*
 * Values as people type them. Spaces around a value or before its unit, and the unit's letter case,
 * make no difference. An error quotes the text and says what was expected.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Decimal, or hexadecimal after 0x. */
struct tracer_error *parse_number(const char *text, uint64_t *ret);
/* 512, 64k, 1.5M, 2GiB, 8MB: every multiple is a power of 1024. */
struct tracer_error *parse_size(const char *text, uint64_t *ret);
/* 5s, 250ms, 1.5m, 1h30m, 2d, in nanoseconds. A bare number is seconds. */
struct tracer_error *parse_duration(const char *text, uint64_t *ret);

/* 1,3,8-11. Calls fn for each number, until it fails. */
struct tracer_error *
parse_ranges(const char *text, struct tracer_error *(*fn)(void *arg, uint32_t number), void *arg);
