#include "symbols/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

#undef ARRAY_SIZE /* libiberty has its own. */
#include "base/util.h"
#include "format/object.h"

/* The demanglers recurse and take stack in proportion to their input. */
#define MANGLED_SIZE_LIMIT 8192

struct output {
	struct buf *text;
	jmp_buf too_long;
};

static void output_append(const char *text, size_t size, void *arg)
{
	struct output *output = arg;
	/* Back references let a few hundred bytes describe gigabytes, and nothing else stops it. */
	if (output->text->size + size >= NAME_SIZE_LIMIT)
		longjmp(output->too_long, 1);
	buf_put(output->text, text, size);
}

static bool demangle_into(const char *symbol, struct buf *text)
{
	struct output output = { .text = text };
	if (setjmp(output.too_long))
		return false;
	/* Rust first: its older names are also valid C++, with a hash and escapes left in. */
	if (rust_demangle_callback(symbol, DMGL_NO_OPTS, output_append, &output))
		return true;
	text->size = 0;
	return cplus_demangle_v3_callback(symbol, DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, output_append,
					  &output);
}

static size_t size_without_clone_suffix(const char *symbol)
{
	static const char *const suffixes[] = { "cold",	    "isra", "part",	  "constprop",
						"lto_priv", "llvm", "localalias", "__uniq" };
	for (const char *dot = symbol; *dot && (dot = strchr(dot + 1, '.'));) {
		for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
			size_t size = strlen(suffixes[i]);
			if (strncmp(dot + 1, suffixes[i], size))
				continue;
			/* Go has "main.part"; a clone has a number, but for these two. */
			const char *rest = dot + 1 + size;
			if ((*rest == '.' && rest[1] >= '0' && rest[1] <= '9') ||
			    (!*rest && (!strcmp(dot, ".cold") || !strcmp(dot, ".localalias"))))
				return (size_t)(dot - symbol);
		}
	}
	return strlen(symbol);
}

const char *demangle(const char *symbol, struct buf *scratch)
{
	size_t size = size_without_clone_suffix(symbol);
	bool stub = size > 4 && !strcmp(symbol + size - 4, "@plt");
	if (stub)
		size -= 4;
	scratch->size = 0;
	scoped_free char *bare = NULL;
	if (symbol[0] == '_' && size <= MANGLED_SIZE_LIMIT)
		bare = strndup(symbol, size);
	if (!bare || !demangle_into(bare, scratch)) {
		scratch->size = 0;
		buf_put(scratch, symbol, size);
	}
	buf_printf(scratch, "%s", stub ? "@plt" : "");
	return scratch->failed ? symbol : (const char *)scratch->data;
}
