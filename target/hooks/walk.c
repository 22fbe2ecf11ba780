/*
 * .eh_frame is read once for each return address; the rule that it gives is packed into one word of
 * a cache, and a step is then three loads. Only memory that is known to be the stack is read, so a
 * wrong table, as hand-written assembly can have, cuts the stack and does not crash the program.
 */
#include "target/hooks/walk.h"

#include "arch/page.h"
#include "format/object.h"
#include "target/hooks/eh_frame.h"
#include "target/hooks/host.h"
#include "target/hooks/tables.h"
#include "target_arch.h"
#include "wire/heap_records.h"

/* The kernel maps nothing else within twice this of the first thread's stack. */
#define MAIN_STACK_REACH (64 * MIB)
#define WORD ((int64_t)sizeof(uintptr_t))

extern const char own_start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
extern const char etext[] __attribute__((visibility("hidden")));

enum rule_kind {
	RULE_FROM_SP = 1,
	RULE_FROM_FP,
	RULE_OUTERMOST,
	RULE_NO_TABLE,
	RULE_COMPLEX, /* Or in generated code. */
};

/*
 * One word, so that threads need no lock to share it. Distances count words: from the CFA down to
 * the return address, and from there down to the saved frame pointer.
 */
union rule {
	struct {
		uint32_t tag; /* With its place in the cache, it gives the address. */
		uint32_t kind : 3, link_distance : LINK_DISTANCE_BITS,
						   fp_distance : FP_DISTANCE_BITS;
		uint32_t cfa_distance : 29 - LINK_DISTANCE_BITS - FP_DISTANCE_BITS;
	};
	uint64_t word;
};

static __attribute__((noinline)) union rule rule_learn(uintptr_t pc)
{
	struct frame_row row;
	const uint8_t *index = host_frame_index(pc - 1);
	enum row_result result = index ? eh_frame_row(index, pc - 1, &row) : ROW_COMPLEX;
	if (result != ROW_FOUND)
		return (union rule){ .kind = result == ROW_ABSENT ? RULE_NO_TABLE : RULE_COMPLEX };
	if (row.return_address.how == SAVED_UNDEFINED)
		return (union rule){ .kind = RULE_OUTERMOST };

	int64_t link_offset = row.return_address.offset;
	int64_t fp_offset = row.frame_pointer.how == SAVED_AT_OFFSET
				    ? row.frame_pointer.offset - link_offset
				    : 0;
	union rule rule = {
		.kind = row.cfa_register == DWARF_STACK_POINTER ? RULE_FROM_SP : RULE_FROM_FP,
		.link_distance = (uint32_t)(-link_offset / WORD),
		.fp_distance = (uint32_t)(-fp_offset / WORD),
		.cfa_distance = (uint32_t)(row.cfa_offset / WORD),
	};
	bool fits = (rule.kind == RULE_FROM_SP || row.cfa_register == DWARF_FRAME_POINTER) &&
		    row.return_address.how == SAVED_AT_OFFSET && rule.link_distance &&
		    rule.link_distance * -WORD == link_offset &&
		    row.frame_pointer.how <= SAVED_AT_OFFSET &&
		    rule.fp_distance * -WORD == fp_offset &&
		    rule.cfa_distance * WORD == row.cfa_offset;
	return fits ? rule : (union rule){ .kind = RULE_COMPLEX };
}

static inline union rule rule_load(uint16_t place)
{
	return (union rule){ .word = __atomic_load_n(&hook_rules[place], __ATOMIC_RELAXED) };
}

/*
 * Each rule is found by an address that the one before gave, so a walk mostly waits for loads. But
 * it tends to repeat the last one. With the place guessed, the processor need not wait for pc.
 */
static inline union rule rule_find(uintptr_t pc, uint16_t *guess)
{
	uint32_t tag = (uint32_t)(pc >> 16);
	uint16_t guessed = *guess, place = (uint16_t)(pc ^ tag);
	union rule rule = rule_load(guessed);
	if (likely(guessed == place && rule.tag == tag && rule.kind))
		return rule;
	*guess = place;
	rule = rule_load(place);
	if (likely(rule.tag == tag && rule.kind))
		return rule;
	rule = rule_learn(pc);
	rule.tag = tag;
	__atomic_store_n(&hook_rules[place], rule.word, __ATOMIC_RELAXED);
	return rule;
}

void walk_forget(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(hook_rules); i++)
		if (rule_load((uint16_t)i).word)
			__atomic_store_n(&hook_rules[i], 0, __ATOMIC_RELAXED);
}

void walk_hints_init(struct walk_hints *hints)
{
	hints->stack_bottom = thread_stack_bottom();
}

/* Of a fiber's or an alternate stack, nothing is known but the page that is in use. */
static inline uintptr_t readable_end(const struct walk_hints *hints, uintptr_t sp)
{
	if (host.main_stack_top - sp < MAIN_STACK_REACH)
		return host.main_stack_top;
	if (hints->stack_bottom && sp > hints->stack_bottom && sp < thread_pointer())
		return thread_pointer();
	return ALIGN_UP(sp, SMALLEST_PAGE_SIZE);
}

/* False once the walk is full. */
static inline bool walk_add(struct walk *walk, uint64_t frame)
{
	/* operator new passes through the hooks on its way to malloc. */
	if (frame - (uintptr_t)own_start < (uintptr_t)(etext - own_start))
		return true;
	if (unlikely(walk->count + 1 == walk->limit) && !(frame & HEAP_FRAME_CUT))
		frame = HEAP_FRAME_CUT | CUT_DEPTH_LIMIT;
	if (walk->frames)
		walk->frames[walk->count] = frame;
	walk->hash = hash_add(walk->hash, frame);
	return ++walk->count < walk->limit;
}

void walk_stack(struct walk *ret, struct walk_hints *hints, void *const *frame)
{
	struct walk walk = *ret;
	uintptr_t fp = (uintptr_t)frame[0], pc = (uintptr_t)frame[1] & CODE_ADDRESS_MASK;
	uintptr_t sp = frame_caller_sp(frame);
	uintptr_t end = readable_end(hints, sp);
	walk.stack_bytes = end - sp;
	for (unsigned depth = 0; pc && walk_add(&walk, pc); depth++) {
		union rule rule = rule_find(pc, &hints->guesses[depth % WALK_GUESS_COUNT]);
		if (unlikely(rule.kind > RULE_FROM_FP)) {
			if (rule.kind != RULE_OUTERMOST)
				walk_add(&walk, HEAP_FRAME_CUT | CUT_NO_UNWIND_INFO);
			walk.gave_up = rule.kind == RULE_COMPLEX;
			break;
		}
		uintptr_t cfa = (rule.kind == RULE_FROM_SP ? sp : fp) + rule.cfa_distance * WORD;
		long link = LINK_DISTANCE_BITS > 1 ? rule.link_distance : 1;
		if (unlikely(cfa < sp + (link + rule.fp_distance) * WORD || cfa > end)) {
			walk_add(&walk, HEAP_FRAME_CUT | CUT_UNREADABLE);
			walk.gave_up = true;
			break;
		}
		if (rule.fp_distance)
			fp = ((const uintptr_t *)cfa)[-link - rule.fp_distance];
		pc = ((const uintptr_t *)cfa)[-link] & CODE_ADDRESS_MASK;
		sp = cfa;
	}
	*ret = walk;
}
