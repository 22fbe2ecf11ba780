/* What the fuzz targets share. seeds.py writes each target's input as its file's head describes. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"
#include "base/error.h"
#include "base/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Ends the run with a finding. */
#define fuzz_require(condition) ((condition) ? (void)0 : fuzz_abort(#condition))
_Noreturn void fuzz_abort(const char *why);
void fuzz_must(struct tracer_error *err);
/* Consumes err, which must say what is wrong with the input. True if it is NULL. */
bool fuzz_may(struct tracer_error *err);

/* A file in memory, at offset 0. */
int fuzz_file(struct bytes contents);
struct fd_path {
	char text[32];
};
struct fd_path fuzz_path(int fd);

/* A 16-bit size, then as many of those bytes as are left. */
struct bytes fuzz_take(struct cursor *input);
/* A copy that ends where its allocation does, so that ASan sees a read past it. */
struct bytes fuzz_copy(struct bytes bytes);
/* Reads every byte, for ASan. */
void fuzz_touch(struct bytes bytes);

/*
 * worker.c replaces the process that parses ELF files, so that no input opens a file. An inspector
 * gets these replies (fuzz_take) in turn, as from a subverted worker, and then "no such file".
 */
void fuzz_set_replies(struct bytes replies);

/* Whatever the input was, a trace that we wrote from it must read back undamaged. */
void fuzz_read_back(int trace_fd);

#define FUZZ_COMMAND_LIMIT 64 /* seeds.py tries this many. */

/* commands.c: runs the command of tracectl that the next two bytes choose on a trace. */
struct fuzz_choice {
	uint8_t command, variant;
};
struct fuzz_choice fuzz_choose(struct cursor *input);
void fuzz_command(struct fuzz_choice choice, int trace_fd);
