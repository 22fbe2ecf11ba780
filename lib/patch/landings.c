#include "patch/landings.h"

#include "symbols/fde_ranges.h"

struct search {
	const struct patch_isa *isa;
	const struct elf_file *file;
	patch_functions *functions;
	uint64_t low, high; /* Around all of the functions. */
	struct ranges fdes;
	VEC(uint64_t) addresses; /* That code takes. Each may be that of a jump table. */
	bool failed;
};

static void search_deinit(struct search *search)
{
	ranges_deinit(&search->fdes);
	vec_deinit(&search->addresses);
}

/* The index of the first function that starts after the address. */
static size_t function_after(const struct search *search, uint64_t address)
{
	size_t low = 0, high = search->functions->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (search->functions->items[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void mark(struct search *search, uint64_t address, enum landing how)
{
	if (address < search->low || address >= search->high)
		return;
	/* The bytes after a function may be the next one's, or those of a few tiny ones. */
	size_t after = function_after(search, address);
	for (size_t back = 1; back <= MIN(after, PATCH_SIZE_LIMIT); back++) {
		struct patch_function *function = &search->functions->items[after - back];
		if (address - function->start < function->code.size)
			function->landings[address - function->start] |= how;
	}
}

static void mark_direct(void *search, uint64_t address)
{
	mark(search, address, LANDING_DIRECT);
}

/* Up to the end of its segment. */
static struct bytes bytes_at(const struct search *search, uint64_t address, bool only_code)
{
	vec_for_each(&search->file->segments, segment) {
		uint64_t skipped = address - segment->address;
		if (skipped < segment->file_size && (segment->executable || !only_code))
			return elf_file_bytes(search->file, segment->offset + skipped,
					      segment->file_size - skipped);
	}
	return (struct bytes){ 0 };
}

static void reference_note(void *arg, enum reference_kind kind, uint64_t target)
{
	struct search *search = arg;
	mark(search, target, LANDING_DIRECT);
	if (kind == REFERENCE_ADDRESS && target % sizeof(int32_t) == 0)
		search->failed |= !vec_push(&search->addresses, target);
}

static int address_compare(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* A table holds the distances from its start to code. It ends where the next thing starts. */
static void tables_mark(struct search *search)
{
	vec_sort(&search->addresses, address_compare);
	for (size_t i = 0; i < search->addresses.count; i++) {
		uint64_t start = search->addresses.items[i];
		struct bytes table = bytes_at(search, start, false);
		if (i + 1 < search->addresses.count)
			table.size = MIN(table.size, search->addresses.items[i + 1] - start);
		for (size_t at = 0; at + sizeof(int32_t) <= table.size; at += sizeof(int32_t)) {
			int32_t distance;
			memcpy(&distance, table.data + at, sizeof(distance));
			if (!bytes_at(search, start + (uint64_t)distance, true).size)
				break;
			mark(search, start + (uint64_t)distance, LANDING_BY_DATA);
		}
	}
}

static void words_mark(struct search *search, struct bytes data, size_t first, size_t stride)
{
	for (size_t at = first; at + sizeof(uint64_t) <= data.size; at += stride) {
		uint64_t word;
		memcpy(&word, data.data + at, sizeof(word));
		mark(search, word, LANDING_BY_DATA);
	}
}

/* In a file that can be loaded anywhere, a pointer is in a relocation or where one is applied. */
static void pointers_mark(struct search *search, bool is_fixed)
{
	GElf_Shdr header;
	const char *name;
	for (Elf_Scn *at = NULL; (at = elf_file_next_section(search->file, at, &header, &name));) {
		if (!(header.sh_flags & SHF_ALLOC) || header.sh_type == SHT_NOBITS)
			continue;
		struct bytes data = elf_file_bytes(search->file, header.sh_offset, header.sh_size);
		if (header.sh_type == SHT_RELA)
			words_mark(search, data, offsetof(Elf64_Rela, r_addend),
				   sizeof(Elf64_Rela));
		else if (header.sh_type != SHT_DYNAMIC && (is_fixed || header.sh_flags & SHF_WRITE))
			words_mark(search, data, -header.sh_addr % sizeof(uint64_t),
				   sizeof(uint64_t));
	}
}

static bool is_near_function(const struct search *search, uint64_t start, uint64_t end)
{
	uint64_t reach = search->isa->short_reach;
	size_t after = function_after(search, end + reach);
	if (!after)
		return false;
	const struct patch_function *last = &search->functions->items[after - 1];
	return last->start + last->code.size + reach >= start;
}

/* Hand-written functions jump into the middle of their neighbours. */
static void short_jumps_mark(struct search *search, uint64_t start, uint64_t end)
{
	if (start >= end || !is_near_function(search, start, end))
		return;
	struct patch_instruction is;
	for (uint64_t at = start; at < end; at += is.size) {
		struct bytes code = bytes_at(search, at, true);
		if (!code.size || !search->isa->decode(code, at, &is))
			is = (struct patch_instruction){ .size = 1 };
		if (is.target && (is.target < start || is.target >= end))
			mark(search, is.target, LANDING_DIRECT);
	}
}

static void fdes_mark(struct search *search)
{
	uint64_t covered = search->low - MIN(search->low, search->isa->short_reach);
	vec_for_each(&search->fdes.all, fde) {
		mark(search, fde->start, LANDING_DIRECT);
		fde_landing_pads(search->file, fde, mark_direct, search);
		short_jumps_mark(search, covered, MIN(fde->start, covered + MIB));
		short_jumps_mark(search, fde->start, fde->end);
		covered = MAX(covered, fde->end);
	}
	short_jumps_mark(search, covered, search->high + search->isa->short_reach);
}

static void symbols_mark(struct search *search, struct image *image)
{
	size_t count;
	const struct symbol *symbols = image_symbols(image, &count);
	for (const struct symbol *symbol = symbols; symbol < symbols + count; symbol++) {
		if (!(symbol->kind & SYMBOL_CODE))
			continue;
		mark(search, symbol->address, LANDING_DIRECT);
		/* A name inside a function is for someone who compares addresses, or enters there.
		 */
		size_t after = function_after(search, symbol->address - 1);
		struct patch_function *around = after ? &search->functions->items[after - 1] : NULL;
		if (around && symbol->address - around->start < around->size)
			around->refusal = REFUSED_SELF_AWARE;
	}
}

struct tracer_error *landings_find(struct image *image, patch_functions *functions)
{
	scoped(search_deinit) struct search search = { patch_isa_native(), image_binary(image),
						       functions, .low = UINT64_MAX };
	fde_ranges_read(search.file, &search.fdes);
	vec_for_each(functions, function) {
		if (!(function->landings = calloc(function->code.size + 1, 1)))
			return tracer_error_nomem();
		search.low = MIN(search.low, function->start);
		search.high = MAX(search.high, function->start + function->code.size);
	}
	GElf_Ehdr header;
	if (!functions->count || !gelf_getehdr(search.file->elf, &header))
		return NULL;
	vec_for_each(functions, function) {
		const struct range *fde = ranges_find(&search.fdes, function->start);
		if (!fde || fde->start != function->start ||
		    fde->end != function->start + function->size ||
		    !fde_landing_pads(search.file, fde, mark_direct, &search))
			function->refusal = REFUSED_FOREIGN;
	}
	vec_for_each(&search.file->segments, segment)
		search.isa->references_scan(bytes_at(&search, segment->address, true),
					    segment->address, reference_note, &search);
	tables_mark(&search);
	pointers_mark(&search, header.e_type == ET_EXEC);
	fdes_mark(&search);
	symbols_mark(&search, image);
	return search.failed ? tracer_error_nomem() : NULL;
}
