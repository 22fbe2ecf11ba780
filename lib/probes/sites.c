#include "probes/sites.h"

#include "arch/x86_64/x86.h"
#include "base/util.h"

/* How far back an epilogue, or the sum that indexes a jump table, may lie from its jump. */
#define EPILOGUE_REACH 8
#define TABLE_REACH 3
#define ENTRY_REACH 6

struct step {
	uint64_t address, target; /* target is 0 unless it is a direct jump or branch. */
	uint8_t class;
	uint8_t condition;
	bool grows_stack, shrinks_stack, sums, indexes_table;
	bool jumped_to;
	bool cheap; /* The kernel emulates it instead of stepping, or it has a probe anyway. */
	bool avoided;
	uint32_t written_registers;
};

typedef VEC(struct step) step_list;

/* A function, or a cold part of one. */
struct region {
	struct code_range range;
	uint64_t entry; /* Where its entry is probed. */
	uint32_t function;
	unsigned language; /* SITE_GO or 0. */
	bool queued, sound;
};

static const unsigned char endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };

static struct bytes code_from(struct code_range range, uint64_t address)
{
	size_t skipped = address - range.start;
	return (struct bytes){ range.code.data + skipped, range.code.size - skipped };
}

static bool range_holds(struct code_range range, uint64_t address)
{
	return address - range.start < range.code.size;
}

static bool starts_with_endbr(struct bytes code)
{
	return code.size >= sizeof(endbr64) && !memcmp(code.data, endbr64, sizeof(endbr64));
}

static uint8_t branch_condition(struct bytes code, const struct x86_insn *insn)
{
	if (insn->class != X86_BRANCH)
		return SITE_ALWAYS;
	bool near = insn->length >= 6 && code.data[insn->length - 6] == 0x0f;
	return code.data[insn->length - (near ? 5 : 2)] & 0xf;
}

static struct step step_describe(uint64_t address, struct bytes code, const struct x86_insn *insn)
{
	bool jumps = insn->class == X86_JUMP || insn->class == X86_BRANCH;
	bool moves_stack = insn->class == X86_OTHER && (insn->written_registers & 1u << X86_RSP);
	/* The kernel refuses lock and segment prefixes, and older ones take some AVX for jumps. */
	static const unsigned char avoided[] = { 0xc4, 0xc5, 0x62, 0xf0, 0x26, 0x2e, 0x36, 0x3e };
	bool pushes_register = !strcmp(insn->mnemonic, "push") && insn->length <= 2 &&
			       (code.data[insn->length - 1] & 0xf8) == 0x50;
	bool grows = !strcmp(insn->mnemonic, "push") || !strcmp(insn->mnemonic, "sub");
	return (struct step){
		.address = address,
		.target = jumps && insn->direct ? x86_target(insn, address) : 0,
		.class = insn->class,
		.condition = branch_condition(code, insn),
		.cheap = insn->direct || pushes_register || code.data[0] == 0xc3,
		.avoided = memchr(avoided, code.data[0], sizeof(avoided)),
		.written_registers = insn->written_registers,
		.grows_stack = moves_stack && grows,
		.shrinks_stack = moves_stack && !grows,
		.sums = !moves_stack && !strcmp(insn->mnemonic, "add") && insn->length == 3,
		/* Compilers put notrack, a segment prefix, on the jumps of a switch. */
		.indexes_table =
			code.data[0] == 0x3e ||
			(insn->operand_count && insn->operands[0].base == X86_NO_REGISTER &&
			 insn->operands[0].index != X86_NO_REGISTER),
	};
}

static int compare_step(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key, other = ((const struct step *)item)->address;
	return (address > other) - (address < other);
}

/*
 * A breakpoint inside an instruction, or on data among the code, would corrupt the program. So a
 * range is sound only if all of it decodes, and every jump within it lands on an instruction.
 */
static struct tracer_error *range_decode(struct code_range range, step_list *steps, bool *sound)
{
	*sound = false;
	struct x86_insn insn;
	for (uint64_t at = range.start; range_holds(range, at); at += insn.length) {
		if (!x86_decode(code_from(range, at), &insn))
			return NULL;
		if (!vec_push(steps, step_describe(at, code_from(range, at), &insn)))
			return tracer_error_nomem();
	}
	vec_for_each(steps, step) {
		if (!range_holds(range, step->target))
			continue;
		struct step *target = bsearch(&step->target, steps->items, steps->count,
					      sizeof(*step), compare_step);
		if (!target)
			return NULL;
		target->jumped_to = true;
	}
	*sound = steps->count > 0;
	return NULL;
}

/* The cheapest instruction that every call reaches once, with its arguments and stack untouched. */
static uint64_t entry_choose(const step_list *steps, unsigned language)
{
	uint32_t kept = 1u << X86_RSP | 1u << X86_RDI | 1u << X86_RSI | 1u << X86_RCX |
			1u << X86_R8 |
			(language == SITE_GO ? 1u << X86_RAX | 1u << X86_RBX | 1u << X86_R14
					     : 1u << X86_RDX | 1u << X86_R9);
	size_t first = 0;
	while (steps->items[first].avoided && steps->items[first].class == X86_OTHER &&
	       first + 1 < steps->count)
		first++;
	for (size_t i = first; i < steps->count && i < first + ENTRY_REACH; i++) {
		const struct step *step = &steps->items[i];
		if (i > first && step->jumped_to)
			break;
		if (step->cheap && !step->avoided)
			return step->address;
		if (step->class != X86_OTHER || step->written_registers & kept)
			break;
	}
	return steps->items[first].address;
}

/* *ret is NULL if no function holds the address. */
static struct tracer_error *region_get(struct call_sites *sites, uint64_t address,
				       unsigned language, struct region **ret)
{
	struct code_range range;
	*ret = NULL;
	if (!sites->find(sites->arg, address, &range) || !range_holds(range, address))
		return NULL;
	struct map_entry *entry = map_insert(&sites->regions, range.start);
	if (entry && (*ret = entry->pointer))
		return NULL;
	if (!entry || !(*ret = entry->pointer = calloc(1, sizeof(**ret))))
		return tracer_error_nomem();
	(*ret)->range = range;
	(*ret)->language = language;
	(*ret)->entry = range.start;
	scoped_vec step_list steps = { 0 };
	TRY(range_decode(range, &steps, &(*ret)->sound));
	if ((*ret)->sound)
		(*ret)->entry = entry_choose(&steps, language);
	return NULL;
}

static struct tracer_error *region_queue(struct call_sites *sites, struct region *region)
{
	if (!region->queued && !vec_push(&sites->unscanned, region->range.start))
		return tracer_error_nomem();
	region->queued = true;
	return NULL;
}

static struct tracer_error *site_add(struct call_sites *sites, uint64_t address, uint32_t function,
				     unsigned condition, unsigned roles)
{
	struct map_entry *entry = map_insert(&sites->cookies, address);
	if (!entry)
		return tracer_error_nomem();
	entry->value = COOKIE_MAKE(COOKIE_FUNCTION(entry->value) ?: function, condition,
				   COOKIE_ROLES(entry->value) | roles);
	return NULL;
}

static bool is_stub(struct bytes code)
{
	if (starts_with_endbr(code))
		code = (struct bytes){ code.data + sizeof(endbr64), code.size - sizeof(endbr64) };
	struct x86_insn insn;
	return x86_decode(code, &insn) && insn.class == X86_JUMP && !insn.direct;
}

/* What a direct jump is to the region's callers: a role, or 0 if their call just goes on. */
static struct tracer_error *jump_classify(struct call_sites *sites, const struct region *region,
					  uint64_t target, unsigned *ret)
{
	*ret = 0;
	if (range_holds(region->range, target)) {
		*ret = region->function && target <= region->entry ? SITE_LOOP : 0;
		return NULL;
	}
	struct region *other;
	TRY(region_get(sites, target, region->language, &other));
	if (other && other->function && target == other->range.start) {
		*ret = SITE_TAIL;
	} else if (!other || !other->sound || is_stub(code_from(other->range, target))) {
		*ret = SITE_LEAVE;
	} else {
		TRY(region_queue(sites, other));
	}
	return NULL;
}

/* A probe on the jump of a switch would be harmless, but an interpreter runs little else. */
static bool is_indirect_tail_call(const step_list *steps, size_t index, bool has_frame)
{
	if (steps->items[index].indexes_table)
		return false;
	for (size_t back = 1; back <= EPILOGUE_REACH && back <= index; back++) {
		const struct step *step = &steps->items[index - back];
		if (step->shrinks_stack)
			return true;
		if (step->class != X86_OTHER)
			break;
		if (step->sums && back <= TABLE_REACH)
			return false;
	}
	return !has_frame;
}

/* Whether tables, exceptions or a cold part could lead to code that no jump here does. */
static bool has_hidden_entries(const struct region *region, const step_list *steps)
{
	vec_for_each(steps, step)
		if (step->class == X86_CALL || (step->class == X86_JUMP && !step->target) ||
		    (step->target && !range_holds(region->range, step->target)))
			return true;
	return !region->function;
}

static struct tracer_error *region_scan(struct call_sites *sites, const struct region *region)
{
	scoped_vec step_list steps = { 0 };
	bool sound, has_frame = false, reached = true;
	TRY(range_decode(region->range, &steps, &sound));
	bool all_reached = has_hidden_entries(region, &steps);
	for (size_t i = 0; sound && i < steps.count; i++) {
		const struct step *step = &steps.items[i];
		if (!reached && !all_reached && !step->jumped_to)
			continue;
		reached = step->class != X86_RETURN && step->class != X86_JUMP;
		has_frame |= step->grows_stack;
		unsigned role = step->class == X86_RETURN ? SITE_RETURN : 0;
		if (step->target)
			TRY(jump_classify(sites, region, step->target, &role));
		else if (step->class == X86_JUMP && is_indirect_tail_call(&steps, i, has_frame))
			role = SITE_LEAVE;
		if (role)
			TRY(site_add(sites, step->address, region->function, step->condition,
				     role | region->language));
	}
	return NULL;
}

struct tracer_error *call_sites_add(struct call_sites *sites, uint64_t address, uint32_t function,
				    unsigned roles)
{
	struct region *region;
	TRY(region_get(sites, address, roles & SITE_GO, &region));
	bool whole = region && region->range.start == address;
	if (whole) {
		region->function = function;
		TRY(region_queue(sites, region));
	}
	sites->entry_only += !whole || !region->sound;
	return site_add(sites, whole ? region->entry : address, function, SITE_ALWAYS, roles);
}

struct tracer_error *call_sites_mark(struct call_sites *sites, uint64_t address, unsigned role)
{
	struct region *region;
	TRY(region_get(sites, address, 0, &region));
	return region ? site_add(sites, region->entry, 0, SITE_ALWAYS, role) : NULL;
}

struct tracer_error *call_sites_finish(struct call_sites *sites)
{
	while (sites->unscanned.count) {
		uint64_t start = sites->unscanned.items[--sites->unscanned.count];
		TRY(region_scan(sites, map_get(&sites->regions, start)));
	}
	return NULL;
}

void call_sites_deinit(struct call_sites *sites)
{
	map_for_each(&sites->regions, entry)
		free(entry->pointer);
	map_deinit(&sites->regions);
	map_deinit(&sites->cookies);
	vec_deinit(&sites->unscanned);
}

bool call_site_taken(unsigned condition, uint64_t flags)
{
	bool carry = flags & 1, parity = flags & 4, zero = flags & 0x40, sign = flags & 0x80;
	bool overflow = flags & 0x800, less = sign != overflow;
	const bool holds[] = { overflow, carry,	 zero, carry || zero,
			       sign,	 parity, less, less || zero };
	/* Each odd condition is the opposite of the one before it. */
	return condition >= SITE_ALWAYS || holds[condition / 2] != (condition & 1);
}
