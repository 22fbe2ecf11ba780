/*
 * For a function that cannot be imitated exactly, so that the running glibc's is used if it has
 * one. prepare-link finds each FALLBACK, and has the linker send the function's callers to it.
 */
#pragma once

#define FALLBACK(type, name, ...)                             \
	__typeof__(name) __wrap_##name;                       \
	__typeof__(name) __real_##name __attribute__((weak)); \
	type __wrap_##name(__VA_ARGS__)

/* NULL where glibc is too old. */
#define NATIVE(name) __real_##name
