/*
 * The instructions that threads executed, whatever recorded them. An engine turns its kinds of
 * event into runs of blocks; a consumer takes the runs, or only how often each block ran.
 * All of it belongs to the thread that reads the trace.
 */
#pragma once

#include "base/registry.h"
#include "reader/reader.h"

#define INSN_MAX_SIZE 15

/* One for each name in each object. A .cold part has the function that it was split from. */
struct insn_function {
	uint32_t index; /* Dense, from 0. */
	const char *name, *object;
	bool sets_jump; /* setjmp() or one of its kin. */
};

enum insn_flow {
	INSN_PLAIN,
	INSN_BRANCH, /* Conditional. */
	INSN_JUMP,
	INSN_CALL,
	INSN_RETURN,
	INSN_SYSCALL,	 /* Also a software interrupt. */
	INSN_FAR_RETURN, /* Out of the kernel, or of an interrupt. */
};

struct insn {
	uint64_t ip;
	uint64_t address;		      /* As objdump gives it; 0 if unknown. */
	const struct insn_function *function; /* Never NULL. */
	bool entry;			      /* The first instruction of its function. */
	bool mode32;
	uint8_t size;
	uint8_t code[INSN_MAX_SIZE];
	/* insn_stream_block() fills in the rest. */
	uint8_t flow;	   /* enum insn_flow */
	uint8_t category;  /* ZydisInstructionCategory */
	uint16_t mnemonic; /* ZydisMnemonic */
	uint64_t target;   /* Of a direct branch, jump or call; else 0. */
};

/* Instructions at consecutive addresses. Only the last may have a flow beyond INSN_BRANCH. */
struct insn_block {
	uint32_t index; /* Dense, from 0. */
	uint32_t count;
	struct insn insns[];
};

struct insn_access {
	uint64_t addr;
	uint64_t phys;		    /* 0 if unknown. */
	const unsigned char *value; /* size bytes, or NULL if unknown. */
	uint16_t size;
	uint16_t insn; /* Its instruction's index in the block. */
	bool write;
};

/* The first `count` instructions of the block ran: at least one. */
struct insn_step {
	const struct insn_block *block;
	uint32_t count;
	uint32_t
		access_count; /* How many of the run's accesses, which are in order, are its own. */
};

/* How a run follows the previous one of its thread. */
enum insn_start {
	INSN_CONTINUES,
	INSN_AFTER_GAP, /* Instructions are missing in between: lost, or left out on request. */
	INSN_DIVERTED,	/* By a signal or an interrupt. An engine that cannot tell need not. */
};

/* Steps of one thread that share a time. */
struct insn_run {
	const struct task *task; /* Never NULL. Use its ids, comm and index, not its process. */
	uint64_t time;
	uint32_t cpu;
	enum insn_start start;
	const struct insn_step *steps;
	size_t step_count;
	const struct insn_access *accesses;
};

struct insn_stream;

/* For engines. */

struct insn_engine {
	kind_set kinds; /* KIND_BIT of all that event() wants. */
	/* With advance: whether the trace says that it has such data, and so is read ahead. */
	bool (*expected)(const struct tracer_reader *reader);
	struct tracer_error *(*create)(struct insn_stream *stream, struct tracer_reader *reader,
				       void **ret);
	void (*destroy)(void *state);
	/* Gets the events as reader_next_unfiltered() gives them. */
	struct tracer_error *(*event)(void *state, const struct tracer_event *event);
	/*
	 * NULL if event() emits. Else the engine's data lags the other events: it is shown all of
	 * its events first, and then emits here whatever ran up to `time`.
	 */
	struct tracer_error *(*advance)(void *state, uint64_t time);
};

/* A file in cli/engines/ says REGISTER(insn_engines, name). */
REGISTRY_DECLARE(insn_engines, struct insn_engine);

/*
 * These two copy what they are given, and their results last as long as the stream; NULL when
 * memory runs out. A NULL name is "[unknown]". Equal blocks are one block, but cache them.
 * Unlike the rest, they may be called from any thread.
 */
const struct insn_function *insn_stream_function(struct insn_stream *stream, const char *name,
						 const char *object);
const struct insn_block *insn_stream_block(struct insn_stream *stream, const struct insn *insns,
					   uint32_t count);

enum insn_need {
	INSN_NEED_COUNTS,   /* insn_stream_count() will do, in any order; so will runs. */
	INSN_NEED_ORDER,    /* Runs, with or without their accesses. */
	INSN_NEED_ACCESSES, /* Runs with their accesses. */
};

enum insn_need insn_stream_need(const struct insn_stream *stream);

/* Hands a run to the consumer, if the reader's filter lets it through. */
struct tracer_error *insn_stream_emit(struct insn_stream *stream, const struct insn_run *run);

/* Whether the filter lets anything through between these times. */
bool insn_stream_overlaps(const struct insn_stream *stream, uint64_t from, uint64_t to);
/* The filter, for an engine that counts: insn_stream_count() applies none. */
bool insn_stream_selects(const struct insn_stream *stream, const struct task *task, uint32_t cpu,
			 uint64_t time);
/*
 * The block's first `count` instructions ran `times` times, `calls` of them by insn_enters(). Any
 * thread may call it, unless runs are being emitted. Sums are modulo 2^64, to take counts back.
 */
void insn_stream_count(struct insn_stream *stream, const struct insn_block *block, uint32_t count,
		       uint64_t times, uint64_t calls);

/* Whether going from one instruction (NULL if unknown) to the next calls the next's function. */
static inline bool insn_enters(const struct insn *from, const struct insn *to)
{
	return to->entry && (!from || from->flow == INSN_CALL || from->function != to->function);
}

/* Reports trace that could not be turned into instructions. why is a constant; times add up. */
void insn_stream_trouble(struct insn_stream *stream, const char *why, uint64_t times);

/* For consumers. */

struct insn_consumer {
	enum insn_need need;
	/* Unused with INSN_NEED_COUNTS. What the run points to lasts for the call, blocks apart. */
	struct tracer_error *(*run)(struct insn_consumer *consumer, const struct insn_run *run);
};

/* Borrows both. */
struct tracer_error *insn_stream_create(struct tracer_reader *reader,
					struct insn_consumer *consumer, struct insn_stream **ret);
void insn_stream_destroy(struct insn_stream *stream); /* Accepts NULL. */
DEFINE_GUARD(struct insn_stream, insn_stream_destroy)

/* What to add to reader_want(), for a caller that drives the reader itself. */
kind_set insn_stream_kinds(const struct insn_stream *stream);
/*
 * Optional, before the first event: shows the engines that lag a pass of their own and rewinds, so
 * that their runs fall between the events in time order. Otherwise, and on a pipe, they come last.
 */
struct tracer_error *insn_stream_read_ahead(struct insn_stream *stream);
/* Takes each event of reader_next_unfiltered(), and emits the runs that precede it. */
struct tracer_error *insn_stream_event(struct insn_stream *stream,
				       const struct tracer_event *event);
/* Emits the rest. */
struct tracer_error *insn_stream_finish(struct insn_stream *stream);
/* The whole trace through the two above. */
struct tracer_error *insn_stream_read(struct insn_stream *stream);

/* With INSN_NEED_COUNTS, after the finish: calls fn at least once for each instruction that ran. */
struct tracer_error *insn_stream_counts(const struct insn_stream *stream,
					struct tracer_error *(*fn)(void *arg,
								   const struct insn *insn,
								   uint64_t times, uint64_t calls),
					void *arg);

/* A line that says what could not be decoded, or NULL. It lasts until the next call. */
const char *insn_stream_warning(struct insn_stream *stream);
