#include "probes/selector.h"

#include "symbols/demangle.h"
#include "text/safe.h"
#include "text/suggest.h"
#include "wire/call_hook.h"

#define CATCH_FUNCTION "__cxa_begin_catch"
#define CONTAINING_DISTANCE 100 /* Worse than any misspelling. */

struct tracer_error *call_selector_add(struct call_selector *selector, const char *pattern)
{
	if (!vec_ensure(&selector->choices, selector->choices.count + 1))
		return tracer_error_nomem();
	return call_pattern_parse(pattern,
				  &selector->choices.items[selector->choices.count - 1].pattern);
}

static bool is_cxx_runtime(const char *path)
{
	return strstr(path, "/libstdc++.") || strstr(path, "/libc++abi.");
}

bool call_selector_wants(const struct call_selector *selector, const char *path)
{
	if (!strncmp(path, OWN_MAPPING_PREFIX, strlen(OWN_MAPPING_PREFIX)))
		return false;
	vec_for_each(&selector->choices, choice)
		if (call_pattern_covers(&choice->pattern, path))
			return true;
	return is_cxx_runtime(path);
}

/* "" when memory runs out. */
static const char *text_keep(struct call_selector *selector, const char *text)
{
	uint32_t id = intern_add(&selector->texts, text, strlen(text));
	return (const char *)intern_get(&selector->texts, id).data;
}

bool image_code_find(void *image, uint64_t address, struct code_range *ret)
{
	uint64_t end, offset;
	if (!image_function_at(image, address, &ret->start, &end) ||
	    !elf_file_offset(image_binary(image), ret->start, &offset))
		return false;
	ret->code = elf_file_bytes(image_binary(image), offset, end - ret->start);
	return true;
}

bool call_selector_keep(struct call_selector *selector, struct chosen_function function)
{
	function.name = text_keep(selector, function.name);
	function.symbol = text_keep(selector, function.symbol);
	function.object = text_keep(selector, function.object);
	return vec_push(&selector->functions, function);
}

void call_selector_suggest(struct call_selector *selector, struct call_choice *choice,
			   struct near_name offered)
{
	for (size_t i = 0; i < NEAR_NAME_LIMIT; i++) {
		struct near_name *near = &choice->near[i];
		if (near->name && !strcmp(near->name, offered.name))
			return;
		if (near->name && near->distance <= offered.distance)
			continue;
		memmove(near + 1, near, (NEAR_NAME_LIMIT - 1 - i) * sizeof(*near));
		*near = (struct near_name){ text_keep(selector, offered.name), offered.distance };
		return;
	}
}

static void near_name_offer(struct call_selector *selector, struct call_choice *choice,
			    const char *bare, const char *name)
{
	struct suggestion suggestion = { .typed = bare };
	suggestion_offer(&suggestion, name);
	if (!suggestion.best && (strlen(bare) < 3 || !strcasestr(name, bare)))
		return;
	size_t distance =
		suggestion.best ? suggestion.distance : CONTAINING_DISTANCE + strlen(name);
	call_selector_suggest(selector, choice, (struct near_name){ name, distance });
}

static void near_names_find(struct call_selector *selector, struct call_choice *choice,
			    struct image *image)
{
	char bare[CALL_PATTERN_SIZE] = "";
	size_t size = 0, count;
	for (const char *at = choice->pattern.function; *at; at++)
		if (*at != '*')
			bare[size++] = *at;
	scoped(buf_deinit) struct buf scratch = { 0 };
	const struct symbol *symbols = image_symbols(image, &count);
	for (size_t i = 0; i < count; i++)
		if (symbols[i].kind == SYMBOL_FUNCTION)
			near_name_offer(selector, choice, bare,
					demangle(symbols[i].name, &scratch));
	choice->is_ifunc |=
		!!image_match(image, choice->pattern.function, SYMBOL_IFUNC, &(size_t){ 0 });
}

static struct tracer_error *choice_match(struct call_selector *selector, struct call_choice *choice,
					 struct image *image, const char *path, struct map *taken,
					 struct call_sites *sites)
{
	scoped(buf_deinit) struct buf scratch = { 0 };
	bool go = elf_file_section_bytes(image_binary(image), ".go.buildinfo").size;
	size_t position = 0;
	for (const struct symbol *symbol;
	     (symbol = image_match(image, choice->pattern.function, SYMBOL_FUNCTION, &position));) {
		choice->matched = true;
		if (map_find(taken, symbol->address))
			continue;
		struct chosen_function function = {
			go ? symbol->name : demangle(symbol->name, &scratch),
			symbol->name,
			path,
		};
		if (!map_insert(taken, symbol->address) || !call_selector_keep(selector, function))
			return tracer_error_nomem();
		uint32_t id = selector->earlier_functions + (uint32_t)selector->functions.count;
		/* The C functions of a Go program have no package in their names. */
		TRY(call_sites_add(sites, symbol->address, id,
				   SITE_ENTRY | (go && strchr(symbol->name, '.') ? SITE_GO : 0)));
	}
	return NULL;
}

/* The C library and the loader have these names because they define them. */
static bool loads_code(const struct elf_file *file, const char *path)
{
	static const char *const imports[] = { "dlopen", "execv", "execl", "posix_spawn" };
	struct bytes names = elf_file_section_bytes(file, ".dynstr");
	for (size_t i = 0; i < ARRAY_SIZE(imports) && !strstr(path, ".so"); i++)
		if (memmem(names.data, names.size, imports[i], strlen(imports[i])))
			return true;
	return false;
}

struct tracer_error *call_selector_plan(struct call_selector *selector, struct image *image,
					const char *path, struct call_sites *sites)
{
	if (image_binary(image)->is_32bit)
		return tracer_error_create(-EOPNOTSUPP, "--call traces 64-bit code only");
	*sites = (struct call_sites){ .find = image_code_find, .arg = image };
	selector->may_load_more |= loads_code(image_binary(image), path);
	scoped(map_deinit) struct map taken = { 0 };
	vec_for_each(&selector->choices, choice) {
		if (!call_pattern_covers(&choice->pattern, path))
			continue;
		choice->object_seen = true;
		TRY(choice_match(selector, choice, image, path, &taken, sites));
		if (!choice->matched && !selector->checked)
			near_names_find(selector, choice, image);
	}
	TRY(call_sites_finish(sites));
	const struct symbol *catcher =
		taken.count || is_cxx_runtime(path)
			? image_match(image, CATCH_FUNCTION, SYMBOL_FUNCTION, &(size_t){ 0 })
			: NULL;
	return catcher ? call_sites_mark(sites, catcher->address, SITE_CATCH) : NULL;
}

struct tracer_error *call_selector_check(const struct call_selector *selector,
					 const struct call_choice *choice)
{
	const char *function = choice->pattern.function, *object = choice->pattern.object;
	if (choice->matched)
		return NULL;
	if (object[0] && !choice->object_seen)
		return tracer_error_create(-EAGAIN, "no file like '%s' is loaded", object);
	if (choice->is_ifunc)
		return tracer_error_create(
			-ENOENT,
			"'%s' only picks an implementation for the CPU; with debug "
			"symbols, trace those: --call '__%s_*'",
			function, function);
	scoped(buf_deinit) struct buf hint = { 0 };
	for (size_t i = 0; i < NEAR_NAME_LIMIT && choice->near[i].name; i++)
		buf_printf(&hint, "%s'%s'", i ? ", " : "; did you mean ", choice->near[i].name);
	bool later = !strcmp(object, "*") || (!object[0] && selector->may_load_more && !hint.size);
	if (hint.size)
		text_put(&hint, "?");
	else if (!later)
		text_put(&hint, "; it may be inlined, or its symbol stripped.");
	if (!later && !object[0])
		text_put(&hint, " For code that is loaded later, add @OBJECT or '@*'");
	return tracer_error_create(later ? -EAGAIN : -ENOENT, "no function matches '%s'%s",
				   function, text_string(&hint));
}

void call_selector_deinit(struct call_selector *selector)
{
	vec_deinit(&selector->choices);
	vec_deinit(&selector->functions);
	intern_deinit(&selector->texts);
}
