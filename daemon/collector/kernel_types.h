/* The few types of the kernel that the BPF programs are relocated against. */
#pragma once

#include <bpf/btf.h>

#include "base/error.h"
#include "base/util.h"

DEFINE_GUARD(struct btf, btf__free)

struct tracer_error *kernel_types_load(struct btf **ret);

/*
 * Writes, as raw BTF, the kernel's types that have the name of one of ours, and all that they
 * contain. libbpf searches the whole of its target once for each of our types, which for a kernel's
 * 150,000 takes 40 ms, and goes on to every module for a type that this kernel lacks.
 */
struct tracer_error *kernel_types_excerpt(const struct btf *kernel, const struct btf *ours, int fd);
