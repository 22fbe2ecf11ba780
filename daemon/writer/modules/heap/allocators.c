#include "writer/modules/heap/allocators.h"

#include "base/cursor.h"
#include "base/util.h"
#include "probes/allocators.h"
#include "probes/sites.h"
#include "symbols/fde_ranges.h"

#define TAIL_CALL_DEPTH 3

struct allocator {
	struct elf_file file;
	struct symtab symbols;
	struct ranges functions;
	probe_plan *plan;
	bool failed;
};

static void allocator_deinit(struct allocator *allocator)
{
	ranges_deinit(&allocator->functions);
	symtab_deinit(&allocator->symbols);
	elf_file_close(&allocator->file);
}

/* Aliases share an address, and a second probe there would count each call twice. */
static void site_add(struct allocator *allocator, uint64_t address, enum heap_program program,
		     uint64_t cookie)
{
	struct probe_site site = { .cookie = cookie, .program = program };
	if (!elf_file_offset(&allocator->file, address, &site.offset))
		return;
	vec_for_each(allocator->plan, known)
		if (known->offset == site.offset && known->program == program)
			return;
	allocator->failed |= !vec_push(allocator->plan, site);
}

/* Where a jump to this address ends up: past a PLT stub, if this file defines its function. */
static uint64_t stub_follow(const struct allocator *allocator, uint64_t address)
{
	const struct symbol *stub = symtab_find(&allocator->symbols, address, false);
	if (!stub || stub->kind != SYMBOL_STUB)
		return address;
	size_t size = strlen(stub->name) - strlen("@plt");
	vec_for_each(&allocator->symbols.symbols, symbol)
		if (symbol->kind == SYMBOL_FUNCTION && !strncmp(symbol->name, stub->name, size) &&
		    !symbol->name[size])
			return symbol->address;
	return 0;
}

/* Probes each `ret` of the function that holds the address, and of those that it jumps to. */
static void returns_add(struct allocator *allocator, uint64_t address, unsigned depth)
{
	const struct range *function = ranges_find(&allocator->functions, address);
	uint64_t offset;
	if (!function || !elf_file_offset(&allocator->file, function->start, &offset))
		return;
	struct instruction insn;
	for (uint64_t at = function->start; at < function->end; at += insn.size) {
		struct bytes code = elf_file_bytes(
			&allocator->file, offset + (at - function->start), function->end - at);
		if (!arch_native()->decode(code, at, &insn))
			return;
		if (insn.kind == INSTRUCTION_RETURN)
			site_add(allocator, at, HEAP_PROGRAM_NEW_RETURN, 0);
		else if (insn.target && depth &&
			 (insn.target < function->start || insn.target >= function->end))
			returns_add(allocator, stub_follow(allocator, insn.target), depth - 1);
	}
}

static bool code_find(void *arg, uint64_t address, struct code_range *ret)
{
	const struct allocator *allocator = arg;
	const struct range *function = ranges_find(&allocator->functions, address);
	uint64_t offset;
	if (!function || !elf_file_offset(&allocator->file, function->start, &offset))
		return false;
	*ret = (struct code_range){ function->start,
				    elf_file_bytes(&allocator->file, offset,
						   function->end - function->start) };
	return true;
}

/* It needs no return probe, so its own can go on an instruction that is cheaper to trap. */
static void free_add(struct allocator *allocator, uint64_t address)
{
	scoped(call_sites_deinit) struct call_sites sites = { code_find, allocator };
	struct code_range range;
	struct instruction insn = { 0 };
	if (code_find(allocator, address, &range) && range.start == address) {
		tracer_error_destroy(call_sites_add(&sites, address, 1, SITE_ENTRY));
		map_for_each(&sites.cookies, entry)
			if (entry->value & SITE_ENTRY)
				address = entry->key;
		struct cursor cur = cursor_of(range.code);
		cursor_take(&cur, address - range.start);
		arch_native()->decode(cursor_take(&cur, cursor_left(&cur)), address, &insn);
	}
	site_add(allocator, address, HEAP_PROGRAM_FREE, insn.emulated ? 0 : HEAP_FREE_IS_STEPPED);
}

static void function_add(struct allocator *allocator, uint64_t address, enum heap_signature like)
{
	if (like == HEAP_LIKE_FREE) {
		free_add(allocator, address);
		return;
	}
	site_add(allocator, address, HEAP_PROGRAM_ENTER, like);
	if (like == HEAP_LIKE_NEW)
		returns_add(allocator, address, TAIL_CALL_DEPTH);
	else
		site_add(allocator, address, HEAP_PROGRAM_RETURN, 0);
}

static struct tracer_error *sites_find(int fd, probe_plan *plan)
{
	scoped(allocator_deinit) struct allocator allocator = { .plan = plan };
	struct tracer_error *err = elf_file_open(fd, &allocator.file);
	tracer_error_destroy(err);
	if (err)
		return NULL; /* Code can be mapped from any file. */
	if (!symtab_add_file(&allocator.symbols, &allocator.file))
		return tracer_error_nomem();
	enum allocator_kind kind = allocator_kind_of(&allocator.symbols);
	if (kind == ALLOCATOR_NONE)
		return NULL;
	if (allocator.file.is_32bit)
		return tracer_error_create(-ENOTSUP,
					   "the heap of 32-bit programs cannot be followed");

	fde_ranges_read(&allocator.file, &allocator.functions);
	if (kind == ALLOCATOR_WITH_OPERATORS) {
		if (!symtab_add_stubs(&allocator.symbols, &allocator.file) ||
		    !symtab_finish(&allocator.symbols))
			return tracer_error_nomem();
	}
	struct allocator_function function;
	vec_for_each(&allocator.symbols.symbols, symbol)
		if (allocator_function_of(symbol, kind, &function))
			function_add(&allocator, symbol->address, function.like);
	return allocator.failed ? tracer_error_nomem() : NULL;
}

static struct tracer_error *file_read(void *unused, const struct message *files,
				      struct cursor *question, struct buf *answer)
{
	scoped_vec probe_plan plan = { 0 };
	TRY(sites_find(message_fd(files, "file", 0), &plan));
	planner_sites_put(answer, &plan);
	return NULL;
}

struct tracer_error *allocators_planner_init(struct planner *planner)
{
	return planner_init(planner, file_read, NULL);
}

struct tracer_error *allocators_plan(void *planner, int fd, const char *path, probe_plan *plan)
{
	scoped_message files = { 0 };
	TRY(message_init(&files, "plan", NULL));
	TRY(message_add_fd(&files, "file", fd));
	struct cursor answer = { 0 };
	TRY(planner_ask(planner, &files, &(struct buf){ 0 }, &answer));
	return planner_sites_read(&answer, plan);
}
