#include "symbols/demangle.h"

#include <fnmatch.h>
#include <setjmp.h>

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* Where Fedora and openSUSE have it. */
#endif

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

/* Go has functions such as "main.part", so most of these count only with a number after them. */
static bool is_clone_suffix(const char *suffix)
{
	static const char *const patterns[] = {
		".cold",
		".cold.[0-9]*",
		".isra.[0-9]*",
		".part.[0-9]*",
		".__part.[0-9]*",
		".constprop.[0-9]*",
		".lto_priv.[0-9]*",
		".llvm.[0-9]*",
		".__uniq.[0-9]*",
		".localalias",
		".abi0",
	};
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (suffix[1] == patterns[i][1] && !fnmatch(patterns[i], suffix, 0))
			return true;
	return false;
}

static size_t size_without_clone_suffix(const char *symbol)
{
	for (const char *dot = symbol; *dot && (dot = strchr(dot + 1, '.'));)
		if (is_clone_suffix(dot))
			return (size_t)(dot - symbol);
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
