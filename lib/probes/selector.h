/* Turns the patterns of --call into functions and probes, one file at a time. */
#pragma once

#include "base/intern.h"
#include "probes/pattern.h"
#include "probes/sites.h"
#include "symbols/image.h"

#define NEAR_NAME_LIMIT 3

struct chosen_function {
	const char *name, *symbol, *object; /* symbol is the name as the file has it. */
};

struct call_choice {
	struct call_pattern pattern;
	bool object_seen, matched, is_ifunc;
	struct near_name {
		const char *name;
		size_t distance;
	} near[NEAR_NAME_LIMIT]; /* The nearest first. */
};

/* A zeroed one is empty. */
struct call_selector {
	VEC(struct call_choice) choices;
	VEC(struct chosen_function) functions; /* By the id in a cookie, less one. */
	bool may_load_more;		       /* A program calls dlopen or exec. */
	bool checked;
	uint32_t
		earlier_functions; /* Ids that another selector has given; see saved_selection.h. */
	struct intern texts;
};

struct tracer_error *call_selector_add(struct call_selector *selector, const char *pattern);
/* Whether the file is worth reading. */
bool call_selector_wants(const struct call_selector *selector, const char *path);
/* Fills in zeroed sites for the file. */
struct tracer_error *call_selector_plan(struct call_selector *selector, struct image *image,
					const char *path, struct call_sites *sites);
/* Each copies the texts that it keeps. The first is false when memory runs out. */
bool call_selector_keep(struct call_selector *selector, struct chosen_function function);
void call_selector_suggest(struct call_selector *selector, struct call_choice *choice,
			   struct near_name offered);
/*
 * Says what is wrong with a choice that has matched nothing, or gives NULL. EAGAIN means that a
 * file which is loaded later may yet match.
 */
struct tracer_error *call_selector_check(const struct call_selector *selector,
					 const struct call_choice *choice);
void call_selector_deinit(struct call_selector *selector);

/* A code_finder_fn for a struct image. */
bool image_code_find(void *image, uint64_t address, struct code_range *ret);
