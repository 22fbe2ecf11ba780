/* A function, or a cold part of one, on its way to being patched. Addresses are the file's own. */
#pragma once

#include "arch/patching.h"

/* Why a function keeps its uprobes. */
enum patch_refusal {
	PATCH_POSSIBLE,
	REFUSED_FOREIGN,
	REFUSED_SELF_AWARE,
	REFUSED_NO_ENTRY,
	REFUSED_NO_EXIT,
	REFUSED_MAY_FAULT,
	REFUSED_CHANGED,
	REFUSED_INTERRUPTED,
	REFUSED_PROCESS,
	REFUSAL_COUNT,
};

enum landing {
	LANDING_DIRECT = 1,  /* A far jump, a jump from elsewhere, a symbol or an exception. */
	LANDING_BY_DATA = 2, /* A table or a pointer. */
};

#define WINDOW_SIZE_LIMIT 48

/* Instructions that move to a trampoline. The patch goes over their first bytes. */
struct window {
	uint64_t address;
	uint32_t size;
};

/* The hook runs before the instruction at `address`, in place of a uprobe at `probe`. */
struct patch_site {
	uint64_t address, probe;
	uint64_t key; /* hook_site_key() */
	uint32_t stack_offset;
	bool is_entry;
	bool is_wanted; /* This recording would have that uprobe. */
};

struct patch_function {
	uint64_t start, offset;
	uint32_t size;
	struct bytes code; /* With the few bytes after it, which may be padding. */
	uint8_t *landings; /* An enum landing for each of those bytes. */
	const char *name;  /* NULL unless it was chosen itself. */
	enum patch_refusal refusal;
	VEC(struct window) windows;   /* In order. */
	VEC(struct patch_site) sites; /* In order. Every way out has one, the entry if it can. */
	bool moves_faulting_code;
};

typedef VEC(struct patch_function) patch_functions;
