#include "patch/plan.h"

#include <sys/stat.h>

#include "patch/landings.h"
#include "patch/windows.h"
#include "wire/call_hook.h"

#define KEYED_WORDS 256 /* The headers and the build id. */
#define PADDING_LIMIT 32

const char *patch_refusal_text(enum patch_refusal refusal)
{
	static const char *const texts[REFUSAL_COUNT] = {
		[REFUSED_FOREIGN] = "it is Go, or code without a whole unwind table",
		[REFUSED_SELF_AWARE] = "it depends on the addresses of its own instructions",
		[REFUSED_NO_ENTRY] = "there is no room for a jump at its start",
		[REFUSED_NO_EXIT] = "there is no room for a jump at one of its ends",
		[REFUSED_MAY_FAULT] = "a load would have to move, and the program handles faults",
		[REFUSED_CHANGED] = "another tool or recording has changed its code",
		[REFUSED_INTERRUPTED] = "a signal handler had interrupted it",
		[REFUSED_PROCESS] = "its process cannot be patched",
	};
	return texts[refusal];
}

uint64_t patch_file_key(int fd)
{
	uint64_t words[KEYED_WORDS] = { 0 };
	struct stat status;
	if (fstat(fd, &status) < 0 || pread(fd, words, sizeof(words), 0) < 0)
		return 0;
	/* Two copies of a file are two objects to the report. */
	uint64_t key = hash_number(hash_number((uint64_t)status.st_size) ^ status.st_ino);
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		key = hash_number(key ^ words[i]);
	return key;
}

static int function_compare(const void *left, const void *right)
{
	return COMPARE(((const struct patch_function *)left)->start,
		       ((const struct patch_function *)right)->start);
}

static struct patch_function *function_of(const struct patch_plan *plan, struct image *image,
					  uint64_t address)
{
	struct code_range range;
	if (!plan->functions.count || !image_code_find(image, address, &range))
		return NULL;
	return bsearch(&(struct patch_function){ .start = range.start }, plan->functions.items,
		       plan->functions.count, sizeof(struct patch_function), function_compare);
}

/* Those that have a site, but for the one that only tells of a caught exception. */
static struct tracer_error *functions_gather(struct patch_plan *plan, struct image *image,
					     const struct call_sites *sites)
{
	const struct elf_file *file = image_binary(image);
	scoped(map_deinit) struct map seen = { 0 };
	map_for_each(&sites->cookies, site) {
		struct code_range range;
		uint64_t offset;
		if (COOKIE_ROLES(site->value) == SITE_CATCH ||
		    !image_code_find(image, site->key, &range) || map_find(&seen, range.start) ||
		    !elf_file_offset(file, range.start, &offset))
			continue;
		struct patch_function function = {
			.start = range.start,
			.offset = offset,
			.size = (uint32_t)range.code.size,
			.code = elf_file_bytes(file, offset, range.code.size + PADDING_LIMIT),
		};
		if (!map_insert(&seen, range.start) || !vec_push(&plan->functions, function))
			return tracer_error_nomem();
	}
	vec_sort(&plan->functions, function_compare);
	return NULL;
}

/* Go's stacks are too small for a hook, and a restartable sequence must stay where it is. */
static enum patch_refusal file_refusal(const struct elf_file *file)
{
	if (file->arch != arch_native() || elf_file_section_bytes(file, ".go.buildinfo").size ||
	    elf_file_section_bytes(file, ".gopclntab").size)
		return REFUSED_FOREIGN;
	return elf_file_section_bytes(file, "__rseq_cs").size ? REFUSED_SELF_AWARE : PATCH_POSSIBLE;
}

/* glibc unwinds a cancelled thread from wherever it is in these, which a trampoline would stop. */
static bool may_be_cancelled(struct image *image, const struct patch_function *function)
{
	const struct symbol *symbol = image_symbol_at(image, function->start, false);
	return symbol &&
	       (strstr(symbol->name, "able_asynccancel") || strstr(symbol->name, "syscall_cancel"));
}

/* Any part of a name counts, so it may say yes wrongly. */
static bool imports_any(const struct elf_file *file, const char *const *wanted)
{
	struct bytes names = elf_file_section_bytes(file, ".dynstr");
	for (; *wanted; wanted++)
		if (memmem(names.data, names.size, *wanted, strlen(*wanted)))
			return true;
	return names.size <= 1; /* A static program has all of them to hand. */
}

static void site_want(struct patch_function *function, uint64_t probe, bool is_entry)
{
	vec_for_each(&function->sites, site) {
		if (site->probe == probe && site->is_entry == is_entry) {
			site->is_wanted = true;
			return;
		}
	}
	function->refusal = function->refusal ?: is_entry ? REFUSED_NO_ENTRY : REFUSED_NO_EXIT;
}

static void sites_want(struct patch_plan *plan, const struct call_selector *selector,
		       struct image *image, const struct call_sites *sites)
{
	map_for_each(&sites->cookies, site) {
		struct patch_function *function = function_of(plan, image, site->key);
		unsigned roles = function ? COOKIE_ROLES(site->value) : 0;
		if (roles & SITE_ENTRY)
			function->name =
				selector->functions.items[COOKIE_FUNCTION(site->value) - 1].name;
		if (roles & SITE_ENTRY_ROLES)
			site_want(function, site->key, true);
		if (roles & SITE_EXIT_ROLES)
			site_want(function, site->key, false);
	}
}

struct tracer_error *patch_plan_make(struct patch_plan *plan, struct call_selector *selector,
				     struct image *image, const char *path)
{
	const struct elf_file *file = image_binary(image);
	plan->is_for_glibc = elf_file_section_bytes(file, ".note.ABI-tag").size;
	plan->runs_programs = imports_any(
		file, (const char *[]){ "execv", "execl", "posix_spawn", "popen", "system", NULL });
	plan->may_handle_signals =
		imports_any(file, (const char *[]){ "sigaction", "signal", NULL });
	scoped(call_sites_deinit) struct call_sites sites = { 0 };
	TRY(call_selector_plan(selector, image, path, &sites));
	TRY(functions_gather(plan, image, &sites));
	enum patch_refusal refusal = file_refusal(file);
	if (!refusal && plan->functions.count)
		TRY(landings_find(image, &plan->functions));
	bool has_markers = elf_file_section_bytes(file, ".note.stapsdt").size;
	vec_for_each(&plan->functions, function) {
		function->refusal = function->refusal ?: refusal;
		if (!function->refusal && may_be_cancelled(image, function))
			function->refusal = REFUSED_SELF_AWARE;
		if (!function->refusal)
			TRY(windows_choose(function, has_markers));
		free(take_ptr(function->landings));
		vec_for_each(&function->sites, site)
			site->key = hook_site_key(plan->file_key,
						  site->probe - function->start + function->offset,
						  site->is_entry);
	}
	sites_want(plan, selector, image, &sites);
	return NULL;
}

void patch_plan_deinit(struct patch_plan *plan)
{
	vec_for_each(&plan->functions, function) {
		free(function->landings);
		vec_deinit(&function->windows);
		vec_deinit(&function->sites);
	}
	vec_deinit(&plan->functions);
	buf_deinit(&plan->storage);
}
