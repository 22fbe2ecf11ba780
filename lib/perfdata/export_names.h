/*
 * perf.data holds addresses and no names. So the functions that perf could not find, those of
 * language runtimes, get addresses where no code is, and an ELF file that names those.
 */
#pragma once

#include "base/intern.h"
#include "reader/reader.h"

/* In no process: on 64-bit machines this is above user space, and below the kernel. */
#define EXPORT_NAMES_START 0x4000000000000000ULL
#define EXPORT_NAMES_SIZE (32 * GIB) /* Room for every 32-bit id. */

/* A zeroed one is empty. */
struct export_names {
	struct intern functions; /* The reader's ids of their names. */
};

/* Whether the trace has names for the frame that no file would give perf. */
bool export_names_cover(const struct tracer_reader *reader, const struct frame *frame);
/* The address of the function with this name, which is added if it is new. 0 without memory. */
uint64_t export_names_address(struct export_names *names, uint32_t function);
/* Writes the ELF file. fd can seek. */
struct tracer_error *export_names_write(const struct export_names *names,
					const struct tracer_reader *reader, int fd);
void export_names_deinit(struct export_names *names);
