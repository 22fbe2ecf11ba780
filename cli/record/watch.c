/* --watch: turns each symbol or range into the aligned words that debug registers can watch. */
#include <ctype.h>
#include <limits.h>
#include <sys/personality.h>

#include "base/parse.h"
#include "programs.h"
#include "record/plugin.h"
#include "symbols/image.h"
#include "wire/memory_records.h"

#define WORD 8
#define TEXT_LIMIT 256

struct wanted {
	const char *text; /* As typed. */
	char *symbol;	  /* NULL for an address. */
	uint64_t offset;  /* From the symbol, or the address. */
	uint64_t size;	  /* 0 for the whole variable. */
	json_t *words;
	size_t matches;
};

/* Forked processes have a variable at one address. */
static bool word_known(const json_t *words, uint64_t addr, uint64_t size)
{
	for (size_t i = 0; i < json_array_size(words); i++) {
		const json_t *word = json_array_get(words, i);
		if (option_number(word, "addr", 0) == addr &&
		    option_number(word, "size", 0) == size)
			return true;
	}
	return false;
}

static struct tracer_error *words_add(struct wanted *wanted, uint64_t start, uint64_t size,
				      const char *path, uint64_t anchor)
{
	wanted->matches++;
	for (uint64_t addr = start, step; addr - start < size; addr += step) {
		for (step = WORD; addr % step || step > size - (addr - start);)
			step /= 2;
		if (word_known(wanted->words, addr, step))
			continue;
		if (json_array_size(wanted->words) == WATCH_LIMIT)
			return tracer_error_create(
				-EINVAL,
				"the processor can watch %d aligned words of 8 bytes "
				"in all; choose a part, as in NAME+16/8",
				WATCH_LIMIT);
		json_t *word = json_pack("{so sI sI}", "name",
					 message_text(wanted->symbol ?: wanted->text, TEXT_LIMIT),
					 "addr", (json_int_t)addr, "size", (json_int_t)step);
		if (json_array_append_new(wanted->words, word))
			return tracer_error_nomem();
		/* A name that is not UTF-8 cannot be sent, and the hits then go unchecked. */
		if (path &&
		    !json_object_set_new(word, "file", json_string(strrchr(path, '/') ?: path)))
			json_object_set_new(word, "anchor", json_integer((json_int_t)anchor));
	}
	return NULL;
}

static uint64_t fixed_base(const struct elf_file *file)
{
	GElf_Ehdr header;
	GElf_Phdr segment;
	uint64_t alignment = (uint64_t)getpagesize();
	if (!gelf_getehdr(file->elf, &header) || header.e_type != ET_DYN)
		return elf_file_base(file);
	bool interpreted = false;
	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
		interpreted |= segment.p_type == PT_INTERP;
		if (segment.p_type == PT_LOAD && powerof2(segment.p_align))
			alignment = MAX(alignment, segment.p_align);
	}
	return interpreted && !file->is_32bit ? FIXED_PIE_BASE & -alignment : 0;
}

/* base is where the file's first mapping starts, or 0 for a command that has yet to run. */
static struct tracer_error *file_search(struct wanted *wanted, const char *path, uint64_t base)
{
	scoped(image_close_pointee) struct image *image = NULL;
	struct tracer_error *err = image_open_path(path, &image);
	tracer_error_destroy(err);
	size_t position = 0;
	const struct symbol *symbol =
		err ? NULL : image_match(image, wanted->symbol, SYMBOL_DATA, &position);
	if (!symbol)
		return NULL;
	if (image_match(image, wanted->symbol, SYMBOL_DATA, &position))
		return tracer_error_create(-EINVAL,
					   "several variables have that name; give an address");
	if (wanted->offset >= symbol->size)
		return tracer_error_create(-EINVAL, "the variable is not that long");
	const struct elf_file *file = image_binary(image);
	base = base ?: fixed_base(file);
	if (!base)
		return tracer_error_create(
			-ENOTSUP,
			"the program's address is not known before it runs; attach with -p");
	return words_add(wanted, base + (symbol->address - elf_file_base(file)) + wanted->offset,
			 wanted->size ?: symbol->size - wanted->offset, path, base);
}

/* The first file that has the symbol wins, as it does when the program is linked. */
static struct tracer_error *process_search(struct wanted *wanted, json_int_t pid)
{
	char path[PATH_MAX + 64];
	snprintf(path, sizeof(path), "/proc/%lld/maps", pid);
	scoped_file *maps = fopen(path, "re");
	if (!maps)
		return tracer_error_create(errno, "read %s", path);
	scoped_free char *line = NULL;
	size_t capacity = 0, before = wanted->matches;
	while (wanted->matches == before && getline(&line, &capacity, maps) > 0) {
		const char *name = strchr(line, '/'), *offset = strchr(strchr(line, ' ') + 1, ' ');
		if (!name || strtoull(offset, NULL, 16))
			continue;
		line[strcspn(line, "\n")] = 0;
		snprintf(path, sizeof(path), "/proc/%lld/root%s", pid, name);
		TRY(file_search(wanted, path, strtoull(line, NULL, 16)));
	}
	return NULL;
}

static struct tracer_error *symbol_search(struct wanted *wanted,
					  const struct record_session *session)
{
	size_t index;
	json_t *id, *ids = json_object_get(session->options, "pid")
				   ?: json_object_get(session->options, "tid");
	scoped_free char *program = session->argv ? realpath(session->program, NULL) : NULL;
	if (program)
		TRY(file_search(wanted, program, 0));
	json_array_foreach(ids, index, id)
		TRY(process_search(wanted, json_integer_value(id)));
	if (wanted->matches)
		return NULL;
	return tracer_error_create(-ENOENT, "%s",
				   program ? "the command's executable has no such variable; for a "
					     "library's, attach with -p"
				   : ids   ? "the target has no such variable; install its debug "
					     "symbols, or give an address"
					   : "a symbol needs -p, -t or a command");
}

static struct tracer_error *wanted_resolve(struct wanted *wanted,
					   const struct record_session *session)
{
	scoped_free char *text = strdup(wanted->text);
	if (!text)
		return tracer_error_nomem();
	char *size = strrchr(text, '/');
	if (size) {
		*size++ = 0;
		TRY(parse_number(size, &wanted->size));
		if (!wanted->size)
			return tracer_error_create(-EINVAL, "the length must be above 0");
	}
	if (isdigit((unsigned char)*text)) {
		TRY(parse_number(text, &wanted->offset));
		uint64_t natural = (wanted->offset | WORD) & -(wanted->offset | WORD);
		return words_add(wanted, wanted->offset, wanted->size ?: natural, NULL, 0);
	}
	char *offset = strrchr(text, '+');
	if (offset) {
		*offset++ = 0;
		TRY(parse_number(offset, &wanted->offset));
	}
	wanted->symbol = text;
	return symbol_search(wanted, session);
}

static struct tracer_error *watch_prepare(struct record_session *session, void *state, bool *active)
{
	size_t index;
	json_t *text;
	scoped_json *words = json_array();
	json_array_foreach(json_object_get(session->options, "watch"), index, text) {
		struct wanted wanted = { .text = json_string_value(text), .words = words };
		struct tracer_error *err = wanted_resolve(&wanted, session);
		if (err)
			return tracer_error_wrap(err, "--watch %s", wanted.text);
		*active = true;
	}
	return *active && json_object_set(session->options, "watch", words) ? tracer_error_nomem()
									    : NULL;
}

/* As under a debugger: the first write may come at once, so the address must be known already. */
static void watch_in_child(struct record_session *session, void *state)
{
	if (personality((unsigned long)personality(UINT32_MAX) | ADDR_NO_RANDOMIZE) < 0)
		cli_warn("--watch cannot turn address randomization off here; attach with -p");
}

static const struct record_plugin watch_plugin = {
	.name = "watch",
	.prepare = watch_prepare,
	.in_child = watch_in_child,
};
REGISTER(record_plugins, watch_plugin);
