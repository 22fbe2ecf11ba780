#pragma once

#include <string.h>

/*
 * Declares libbpf's options, zeroed to the last byte. LIBBPF_OPTS() copies a literal over its
 * zeros, whose padding is whatever the compiler leaves there, and libbpf then says EINVAL.
 */
#define BPF_OPTIONS(type, name)           \
	struct type name;                 \
	memset(&(name), 0, sizeof(name)); \
	(name).sz = sizeof(name)
