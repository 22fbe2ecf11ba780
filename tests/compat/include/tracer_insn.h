/* libtracer: the instructions and accesses that `-e insn` recorded. See tracer-insn(7). */
#ifndef TRACER_INSN_H
#define TRACER_INSN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct tracer_error;
struct tracer_reader;
struct tracer_insn_reader;

struct tracer_access {
	uint64_t addr;
	uint64_t phys;		    /* Of its first byte; 0 if unknown. */
	const unsigned char *value; /* The size bytes that were read or stored; NULL if unknown. */
	uint16_t size;
	uint16_t insn; /* For the library's own use. */
	bool write;
};

enum tracer_insn_flag {
	TRACER_INSN_CALL = 1,
	TRACER_INSN_RETURN = 2,
	TRACER_INSN_AFTER_GAP = 4,    /* What the thread ran just before it is not in the trace. */
	TRACER_INSN_AFTER_SIGNAL = 8, /* It starts a handler, or resumes after one. */
};

/* The library owns it, and later versions may append fields. */
struct tracer_insn {
	uint64_t time_ns; /* The end of the run of instructions that it belongs to. */
	uint32_t pid, tid;
	uint64_t ip;
	const unsigned char *bytes;
	uint32_t length;
	uint32_t flags;	      /* enum tracer_insn_flag */
	const char *function; /* "[unknown]" without a name. These two last until the close. */
	const char *object;
	const struct tracer_access *accesses;
	uint32_t access_count;
	uint32_t every; /* 1, or the N of --every: how many accesses each one stands for. */
};

/*
 * Reads the instructions that pass the reader's filter. Borrows the reader, which nothing else may
 * use until tracer_insn_reader_destroy(); afterwards, set its filter again to read events.
 */
struct tracer_error *tracer_insn_reader_create(struct tracer_reader *reader,
					       struct tracer_insn_reader **ret);
void tracer_insn_reader_destroy(struct tracer_insn_reader *insns); /* Accepts NULL. */

/* The next instruction, in order within each thread, or NULL. It lasts until the next call. */
struct tracer_error *tracer_insn_reader_next(struct tracer_insn_reader *insns,
					     const struct tracer_insn **ret);
/* How many instructions were passed over so far because the trace is damaged. */
uint64_t tracer_insn_reader_skipped(const struct tracer_insn_reader *insns);

#ifdef __cplusplus
}
#endif

#endif
