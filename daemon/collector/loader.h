/*
 * Loads the BPF programs on several threads. libbpf would pass them to the verifier one after
 * another, which is most of a recording's start. Here it relocates each and loads a stub; the
 * program itself then takes over the stub's descriptor, so the skeleton is used as ever.
 *
 * The stubs choose nothing: autoload and read-only constants do that. They are here because libbpf
 * 1.1 cannot relocate a program without loading it. With its own loading, the default recording
 * takes nearly twice as long to start on two CPUs.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct bpf_program;
struct loader;
struct tracer_bpf;

/* Opens the skeleton, which is the loader's. It makes no BPF descriptor and no thread yet. */
struct tracer_error *loader_create(struct loader **ret);
void loader_destroy(struct loader *loader);
struct tracer_bpf *loader_skeleton(const struct loader *loader);
/* Only before loader_load(). */
bool loader_has_tracepoint(const struct loader *loader, const char *name);

/* The part of loading that needs no map. */
struct tracer_error *loader_prepare(struct loader *loader);
/* Returns when all programs are loaded but the sleepable iterators, which no first event needs. */
struct tracer_error *loader_load(struct loader *loader);
/* Whether loader_await() would return at once. */
bool loader_is_done(struct loader *loader, const struct bpf_program *program);
struct tracer_error *loader_await(struct loader *loader, const struct bpf_program *program);
/* Explains why the kernel has refused a program or a map. */
struct tracer_error *loader_error(int errnum);
