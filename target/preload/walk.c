/*
 * libgcc reads .eh_frame, once for each return address; the rule that it gives is packed into one
 * word of a cache, and a step is then three loads. libgcc's own walk takes a hundred times as long,
 * and libunwind's keeps a pipe open in the host and takes locks that a fork can leave held.
 */
#include "walk.h"

#include <string.h>
#include <sys/mman.h>

#include <unwind.h>

#include "format/object.h"
#include "preload.h"
#include "wire/heap_records.h"

#define PAGE 4096
#define RED_ZONE \
	128 /* An epilogue that a signal interrupts has popped what its table still names. */
#define FRAME_SIZE_LIMIT (64 * MIB)
#define CACHE_BITS 16
#define GUESS_COUNT 32

/* libgcc's interface to programs from before GCC 3, which is why its layout is frozen. */
enum {
	DWARF_RBP = 6,
	DWARF_RSP = 7,
	DWARF_RETURN = 16,
	DWARF_COLUMNS = 18,
	SAVED_NOWHERE = 0,
	SAVED_AT_OFFSET = 1,
	SAVED_UNDEFINED = 6, /* Or 7, from GCC 13 on. */
};

struct frame_state {
	void *cfa, *eh_pointer;
	long cfa_offset, arguments_size;
	long offset[DWARF_COLUMNS];
	unsigned short cfa_register, return_column;
	char saved[DWARF_COLUMNS];
};

struct frame_state *frame_state_find(uintptr_t pc,
				     struct frame_state *) __asm__("__frame_state_for");
const void *fde_find(uintptr_t pc, void *bases[3]) __asm__("_Unwind_Find_FDE");
extern const char library_start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
extern const char etext[] __attribute__((visibility("hidden")));

enum rule_kind {
	RULE_FROM_RSP = 1,
	RULE_FROM_RBP,
	RULE_OUTERMOST,
	RULE_NO_TABLE,
	RULE_COMPLEX, /* A signal frame or a realigned one. */
};

/* One word, so that threads need no lock to share it. Distances count words below the CFA. */
union rule {
	struct {
		uint32_t tag; /* With its place in the cache, it gives the address. */
		uint32_t kind : 3, rbp_distance : 8, cfa_distance : 21;
	};
	uint64_t word;
};

static uint64_t rules[1 << CACHE_BITS];

/* By depth, the places in rules that this thread's last walk used. */
static __thread uint16_t guesses[GUESS_COUNT];
_Static_assert(CACHE_BITS == 16, "a guess is a place");

/* The part of this thread's present stack that is known to be readable. */
static __thread uintptr_t readable_from, readable_to;

static __attribute__((noinline)) union rule rule_learn(uintptr_t pc)
{
	void *bases[3];
	struct frame_state state;
	if (!fde_find(pc - 1, bases))
		return (union rule){ .kind = RULE_NO_TABLE };
	if (!frame_state_find(pc - 1, &state))
		return (union rule){ .kind = RULE_COMPLEX };
	if (state.saved[DWARF_RETURN] >= SAVED_UNDEFINED)
		return (union rule){ .kind = RULE_OUTERMOST };

	long rbp_offset = state.saved[DWARF_RBP] == SAVED_AT_OFFSET ? state.offset[DWARF_RBP] : 0;
	union rule rule = {
		.kind = state.cfa_register == DWARF_RSP ? RULE_FROM_RSP : RULE_FROM_RBP,
		.rbp_distance = (uint32_t)(-rbp_offset / 8),
		.cfa_distance = (uint32_t)(state.cfa_offset / 8),
	};
	bool fits = (state.cfa_register == DWARF_RSP || state.cfa_register == DWARF_RBP) &&
		    state.saved[DWARF_RETURN] == SAVED_AT_OFFSET &&
		    state.offset[DWARF_RETURN] == -8 && state.saved[DWARF_RSP] == SAVED_NOWHERE &&
		    state.saved[DWARF_RBP] <= SAVED_AT_OFFSET &&
		    rule.rbp_distance * -8L == rbp_offset &&
		    rule.cfa_distance * 8L == state.cfa_offset;
	return fits ? rule : (union rule){ .kind = RULE_COMPLEX };
}

static inline union rule rule_find(uintptr_t pc)
{
	uint32_t tag = (uint32_t)(pc >> CACHE_BITS);
	uint64_t *slot = &rules[(pc ^ tag) % ARRAY_SIZE(rules)];
	union rule rule = { .word = __atomic_load_n(slot, __ATOMIC_RELAXED) };
	if (likely(rule.tag == tag && rule.kind))
		return rule;
	rule = rule_learn(pc);
	rule.tag = tag;
	__atomic_store_n(slot, rule.word, __ATOMIC_RELAXED);
	return rule;
}

/*
 * Each rule is found by an address that the one before gave, so a walk mostly waits for loads. But
 * it tends to repeat the last one. With the place guessed, the processor need not wait for pc.
 */
static inline union rule rule_guess(uintptr_t pc, uint16_t *guess)
{
	uint32_t tag = (uint32_t)(pc >> CACHE_BITS);
	uint16_t guessed = *guess, place = (uint16_t)(pc ^ tag);
	union rule rule = { .word = __atomic_load_n(&rules[guessed], __ATOMIC_RELAXED) };
	if (likely(guessed == place && rule.tag == tag && rule.kind))
		return rule;
	*guess = place;
	return rule_find(pc);
}

void walk_forget(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (__atomic_load_n(&rules[i], __ATOMIC_RELAXED))
			__atomic_store_n(&rules[i], 0, __ATOMIC_RELAXED);
}

/*
 * A wrong table, as hand-written assembly can have, must cut the stack and not crash the host.
 * Gives the new end of the readable part, or 0.
 */
static __attribute__((noinline)) uintptr_t readable_extend(uintptr_t to, uintptr_t wanted)
{
	KEEP_ERRNO;
	if (wanted - to > FRAME_SIZE_LIMIT || madvise((void *)to, wanted - to, MADV_POPULATE_READ))
		return 0;
	return ALIGN_UP(wanted, PAGE);
}

/* False once the walk is full. */
static inline bool walk_add(struct walk *walk, uint64_t frame)
{
	/* operator new passes through this library on its way to malloc. */
	if (frame - (uintptr_t)library_start < (uintptr_t)(etext - library_start))
		return true;
	if (unlikely(walk->count + 1 == walk->limit) && !(frame & HEAP_FRAME_CUT))
		frame = HEAP_FRAME_CUT | CUT_DEPTH_LIMIT;
	if (walk->frames)
		walk->frames[walk->count] = frame;
	walk->hash = (walk->hash ^ frame) * 0x9e3779b97f4a7c15ULL;
	walk->hash ^= walk->hash >> 32;
	return ++walk->count < walk->limit;
}

/* A frame's registers, and how far from rsp up its stack is known to be readable. */
struct position {
	uintptr_t pc, rsp, rbp, readable_to;
};

/* Goes to the caller by a rule that is not RULE_COMPLEX. False if the walk ends here. */
static inline bool position_step(struct position *at, union rule rule, struct walk *walk,
				 uintptr_t red_zone)
{
	if (unlikely(rule.kind > RULE_FROM_RBP)) {
		if (rule.kind == RULE_NO_TABLE)
			walk_add(walk, HEAP_FRAME_CUT | CUT_NO_UNWIND_INFO);
		return false;
	}
	uintptr_t cfa = (rule.kind == RULE_FROM_RSP ? at->rsp : at->rbp) + rule.cfa_distance * 8UL;
	if (unlikely(cfa < at->rsp + 8 || cfa + red_zone < at->rsp + 8UL * rule.rbp_distance ||
		     (cfa > at->readable_to &&
		      !(at->readable_to = readable_extend(at->readable_to, cfa))))) {
		walk_add(walk, HEAP_FRAME_CUT | CUT_UNREADABLE);
		return false;
	}
	if (rule.rbp_distance)
		at->rbp = ((const uintptr_t *)cfa)[-(long)rule.rbp_distance];
	at->pc = ((const uintptr_t *)cfa)[-1];
	at->rsp = cfa;
	return true;
}

struct slow_walk {
	struct walk *walk;
	uintptr_t first_pc;
	struct position next;
	bool begun, ended;
};

/*
 * libgcc trusts every table, and reads the code at a return address that has none. So each step
 * that has a rule is tried here first. False if the walk ends at this frame or the next.
 */
static bool slow_frame_add(struct slow_walk *slow, struct _Unwind_Context *context, uintptr_t pc,
			   bool interrupted)
{
	struct position *at = &slow->next;
	if (!walk_add(slow->walk, pc | (interrupted ? HEAP_FRAME_INTERRUPTED : 0)))
		return false;
	union rule rule = rule_find(pc + interrupted);
	if (rule.kind == RULE_COMPLEX)
		return true;
	uintptr_t rsp = _Unwind_GetCFA(context);
	if (rsp != at->rsp)
		at->readable_to = rsp & -(uintptr_t)PAGE;
	at->rsp = rsp;
	at->rbp = _Unwind_GetGR(context, DWARF_RBP);
	if (!position_step(at, rule, slow->walk, interrupted ? RED_ZONE : 0) || !at->pc)
		return false;
	if (rule_find(at->pc).kind != RULE_NO_TABLE)
		return true;
	if (walk_add(slow->walk, at->pc))
		walk_add(slow->walk, HEAP_FRAME_CUT | CUT_NO_UNWIND_INFO);
	return false;
}

static _Unwind_Reason_Code slow_step(struct _Unwind_Context *context, void *arg)
{
	struct slow_walk *slow = arg;
	int interrupted;
	uintptr_t pc = _Unwind_GetIPInfo(context, &interrupted);
	slow->begun |= pc == slow->first_pc;
	slow->ended = !pc || (slow->begun && !slow_frame_add(slow, context, pc, interrupted));
	return slow->ended ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static __attribute__((noinline)) void walk_slowly(struct walk *walk, uintptr_t first_pc)
{
	struct slow_walk slow = { .walk = walk, .first_pc = first_pc };
	_Unwind_Backtrace(slow_step, &slow);
	if (!slow.ended)
		walk_add(walk, HEAP_FRAME_CUT | CUT_NO_UNWIND_INFO);
}

void walk_stack(struct walk *ret, void *const *frame)
{
	struct walk walk = *ret;
	struct position at = {
		.pc = (uintptr_t)frame[1],
		.rsp = (uintptr_t)(frame + 2),
		.rbp = (uintptr_t)frame[0],
		.readable_to = readable_to,
	};
	uintptr_t from = readable_from;
	if (unlikely(at.rsp < from || at.rsp > at.readable_to))
		from = at.readable_to = at.rsp & -(uintptr_t)PAGE;

	for (unsigned depth = 0; at.pc && walk_add(&walk, at.pc); depth++) {
		union rule rule = rule_guess(at.pc, &guesses[depth % GUESS_COUNT]);
		if (unlikely(rule.kind == RULE_COMPLEX)) {
			walk_slowly(ret, (uintptr_t)frame[1]);
			return;
		}
		if (!position_step(&at, rule, &walk, 0))
			break;
	}
	readable_from = from;
	readable_to = at.readable_to;
	*ret = walk;
}
