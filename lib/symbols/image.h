/*
 * An ELF object with its debug files: symbols, code, lines. Each part is read when first needed.
 * The parsing happens in the calling process: for files that nobody chose, use an inspector.
 */
#pragma once

#include "base/util.h"
#include "symbols/finder.h"
#include "symbols/symtab.h"

struct image;

/* Opens a path of this machine, and looks for debug files in the usual places. */
struct tracer_error *image_open_path(const char *path, struct image **ret);
/* The same for a file that is open already; fd stays the caller's. path says where it lies. */
struct tracer_error *image_open_fd(int fd, const char *path, struct image **ret);
/* Reads a copy of these bytes, and no other file. */
struct tracer_error *image_open_bytes(struct bytes contents, struct image **ret);
/*
 * Opens what the finder gives, and refuses a file whose build id is not the object's. If a
 * finder that renames has only a debug file, image_binary() is closed. Borrows finder.
 */
struct tracer_error *image_open(struct finder *finder, struct object *object, struct image **ret);
void image_close(struct image *image); /* Accepts NULL. */
DEFINE_GUARD(struct image, image_close)

/* For the build id, the segments, sections and bytes, and offsets to and from addresses. */
const struct elf_file *image_binary(const struct image *image);
/* The file with the DWARF or full symbols: a separate one, the binary itself, or NULL. */
const struct elf_file *image_debug_file(struct image *image);
/* It has no functions unless the binary is Go's. */
const struct go_table *image_go(struct image *image);
/* Whether the binary was overwritten since it was opened. */
bool image_is_stale(const struct image *image);

/* Every symbol, by address. They last until the close. */
const struct symbol *image_symbols(struct image *image, size_t *count);
/* The function, or the variable, that holds the address; or NULL. */
const struct symbol *image_symbol_at(struct image *image, uint64_t address, bool data);
/*
 * The next symbol of these kinds (enum symbol_kind) whose name, mangled or not, is the pattern or
 * matches it as a glob; one for each address; NULL after the last. A compiler's ".cold" parts are
 * left out, since nothing calls them. *position starts as 0.
 */
const struct symbol *image_match(struct image *image, const char *pattern, unsigned kinds,
				 size_t *position);
/* The function that holds the address, by its symbol or else by the unwind table. */
bool image_function_at(struct image *image, uint64_t address, uint64_t *start, uint64_t *end);

/*
 * Names a frame; false if it is not in the object. `lines` adds what DWARF knows. The description
 * lasts until the next call.
 */
bool image_describe(struct image *image, struct frame_key key, bool lines,
		    struct frame_description *ret);

struct buf;
/* Appends the unwind rules of the block that starts at this file offset; see rules_compile(). */
bool image_rules(struct image *image, uint64_t offset, struct buf *out);
