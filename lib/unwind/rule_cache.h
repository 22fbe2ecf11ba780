/* The blocks of unwind rules that have been needed, by object. */
#pragma once

#include "base/map.h"
#include "symbols/inspector.h"

struct code_rule {
	struct bytes rule;	   /* Empty if the tables say nothing. */
	const unsigned char *code; /* With CODE_MARGIN bytes on each side. */
};

struct rule_cache {
	struct inspector *inspector;
	struct map objects; /* By their addresses; each holds a reference. */
	size_t size;
};

/* False if the object's file cannot be read. The result lasts until rule_cache_trim(). */
bool rule_cache_find(struct rule_cache *cache, struct object *object, uint64_t offset,
		     struct code_rule *ret);
/* Drops the objects that were not asked for since the last trim, or all. */
void rule_cache_trim(struct rule_cache *cache, bool all);
