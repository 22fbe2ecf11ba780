/* Frees and sampled accesses, without the fields that are usually unknown. */
#include "analysis/memory/wrappers.h"
#include "dump/dump.h"

static void free_fields(struct dump *dump, const struct tracer_event *event)
{
	dump_address(dump, "addr", event->free.addr);
	dump_flag(dump, "temporary", event->free.temporary);
}

DUMP_FIELDS_PRINTER(free, free_fields);

static void known_put(struct dump *dump, const char *key, enum cell_type type, uint64_t value)
{
	if (value || dump->json)
		dump_cell(dump, key, type, cell_number_if(value, value));
}

static void access_fields(struct dump *dump, const struct tracer_event *event)
{
	const struct event_access *access = &event->access;
	dump_cell(dump, "addr", CELL_ADDRESS, cell_number_if(access->addr, access->addr));
	dump_flag(dump, "read", !!(access->flags & MEMORY_READ));
	dump_flag(dump, "write", !!(access->flags & MEMORY_WRITE));
	known_put(dump, "size", CELL_BYTES, access->size);
	known_put(dump, "phys", CELL_ADDRESS, access->phys);
	known_put(dump, "page_size", CELL_BYTES, access->page_size);
	known_put(dump, "level", CELL_ID, access->level);
	known_put(dump, "latency", CELL_ID, access->latency);
	if (access->data || dump->json)
		dump_string(
			dump, "data",
			access->data
				? stack_direct_caller(dump->reader, (uint32_t)access->data).function
				: NULL);
	dump_stack(dump, "stack", access->stack);
}

DUMP_FIELDS_PRINTER(access, access_fields);
