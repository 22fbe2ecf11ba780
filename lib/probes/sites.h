/*
 * Finds where to probe functions so that every way in and out is seen. Return instructions are
 * probed rather than return addresses rewritten, which would break unwinders, fibers and Go.
 */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"
#include "wire/call_cookie.h"

struct code_range {
	uint64_t start;
	struct bytes code;
};

/* The whole function that holds the address. False if there is none. */
typedef bool code_finder_fn(void *arg, uint64_t address, struct code_range *ret);

/* Zeroed but for the first two fields, it is empty. */
struct call_sites {
	code_finder_fn *find;
	void *arg;
	struct map cookies;  /* The result: by address. */
	uint32_t entry_only; /* Functions whose code could not be followed with certainty. */
	/* Private. */
	struct map regions;
	VEC(uint64_t) unscanned;
};

/* Chooses a function, by an id other than 0. roles is SITE_ENTRY, with SITE_GO if that applies. */
struct tracer_error *call_sites_add(struct call_sites *sites, uint64_t address, uint32_t function,
				    unsigned roles);
/* After the last one: adds the ways out of them, through cold parts and tail calls too. */
struct tracer_error *call_sites_finish(struct call_sites *sites);
/* Gives the entry of a function that is not chosen a role. */
struct tracer_error *call_sites_mark(struct call_sites *sites, uint64_t address, unsigned role);
void call_sites_deinit(struct call_sites *sites);
