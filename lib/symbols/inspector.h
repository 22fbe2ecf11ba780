/*
 * Reads objects' files in a process of its own, so that a file which crashes or hangs a parser
 * costs its own names and nothing else. An inspector belongs to one thread at a time.
 */
#pragma once

#include "base/buf.h"
#include "base/util.h"
#include "symbols/exports.h"
#include "symbols/local_finder.h"
#include "symbols/symtab.h"

struct inspector;

/* Zero or NULL selects the default, in every field after finder. */
struct inspector_options {
	struct finder *finder; /* Copied by fork(), and called in the other process. */
	int keep_fd;	       /* The one descriptor that the finder needs there. */
	bool (*confine)(void); /* Runs there before any file is opened. False if it failed. */
	uint64_t cpu_limit_ns; /* For one answer; 10 seconds. */
	uint64_t wait_ns;      /* The same by the clock, for a stuck file system; 30 seconds. */
	/* Name only what a debug file is found for, so that no recorded name gets worse. */
	bool only_debug_files;
	bool skips_perf_maps; /* Leave frames of generated code unnamed. */
	/* Hears of each file that could not be read, once, as a line for the user. */
	void (*on_problem)(void *arg, const char *text);
	void *arg;
};

/* Forks, so call it before starting threads. Later calls only use a socket. */
struct tracer_error *inspector_create(const struct inspector_options *options,
				      struct inspector **ret);
/* The same with a finder for this machine's paths; options->finder is ignored. */
struct tracer_error *inspector_create_local(const struct local_options *local,
					    const struct inspector_options *options,
					    struct inspector **ret);
void inspector_destroy(struct inspector *inspector); /* Accepts NULL. */
DEFINE_GUARD(struct inspector, inspector_destroy)

/* For encoder_create() and reader_set_namer(). */
struct namer *inspector_namer(struct inspector *inspector);

/*
 * The block of unwind rules at this offset (see symbols/rules.h), or the file's build id. They last
 * until the next call. False if the file cannot be read.
 */
bool inspector_rules(struct inspector *inspector, const struct object *object, uint64_t offset,
		     struct bytes *ret);
bool inspector_build_id(struct inspector *inspector, const struct object *object,
			struct bytes *ret);
/* Likewise the code of the function that holds this file offset, and the offset of its start. */
bool inspector_function(struct inspector *inspector, const struct object *object, uint64_t offset,
			uint64_t *start, struct bytes *code);
/* Likewise all its code and symbols, as a pt_object's attachment holds them. */
bool inspector_code(struct inspector *inspector, const struct object *object, struct bytes *ret);

/* The file offset of the code that lies at a distance from where a known offset is mapped. */
bool inspector_code_offset(struct inspector *inspector, const struct object *object, uint64_t known,
			   uint64_t distance, uint64_t *ret);

/* The functions of symbols/exports.h. fn must not use the inspector. */
bool inspector_markers(struct inspector *inspector, const struct object *object,
		       const char *const *markers, size_t count, uint64_t *ret);
bool inspector_exports(struct inspector *inspector, const struct object *object, const char *glob,
		       export_fn *fn, void *arg);
bool inspector_load_bias(struct inspector *inspector, const struct object *object, uint64_t start,
			 uint64_t size, uint64_t offset, uint64_t *ret);
/* The file's bytes at an address as objdump numbers it, until the next call. All, or false. */
bool inspector_bytes(struct inspector *inspector, const struct object *object, uint64_t address,
		     size_t size, struct bytes *ret);

struct symbol_match {
	const char *name; /* Demangled. It lasts until the callback returns. */
	uint64_t offset;  /* Code's in the file; a variable's from the first mapping's start. */
	uint64_t address, size;
	unsigned kind;
};

/* Calls fn, which must not use the inspector, for each symbol that image_match() finds. */
bool inspector_match(struct inspector *inspector, const struct object *object, const char *pattern,
		     unsigned kinds, void (*fn)(void *arg, const struct symbol_match *match),
		     void *arg);
