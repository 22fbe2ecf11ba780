/* The trampolines that a process has, from this recording or any other, and their patches. */
#pragma once

#include "inject/inject.h"
#include "patch/table.h"

/* Our copy of a mapping's table. */
struct installed_table {
	uint64_t address;
	struct table table;
};

typedef VEC(struct installed_table) installed_tables;

struct installed_function {
	const struct table_function *entry; /* NULL if there is none. */
	const struct table_window *windows;
	struct hook_site *sites;
};

/* Replaces the list by the tables of that hook, as of inject_maps(). */
struct tracer_error *installed_read(struct inject *inject, uint64_t hook, installed_tables *tables);
/* Writes the sites' listeners back. */
struct tracer_error *installed_store(struct inject *inject, const installed_tables *tables);
void installed_deinit(installed_tables *tables);

struct installed_function installed_at(const struct table *table, size_t index);
struct installed_function installed_find(const installed_tables *tables, uint64_t file_key,
					 uint64_t start);
/* Whether the window has these bytes now: its patch, or its original ones. */
bool window_holds(struct inject *inject, const struct table_window *window, const uint8_t *bytes);
/* Whether any of its windows has its patch. */
bool installed_is_applied(struct inject *inject, struct installed_function function);
