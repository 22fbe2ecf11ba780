/* Stores the variables of each object whole, since only the reader will know which were touched. */
#include <sys/mman.h>

#include "symbols/inspector.h"
#include "writer/modules/insn/insn.h"
#include "writer/modules/stacks.h"
#include "writer/services/attachments.h"

#define KEY_SALT 0x676c6f62616c73ULL /* "globals" */

struct variable {
	uint64_t offset, size;
	uint32_t name;
};

struct variables {
	VEC(struct variable) list;
	struct intern names;
};

static void variable_add(void *arg, const struct symbol_match *match)
{
	struct variables *variables = arg;
	uint32_t name = intern_add(&variables->names, match->name, strlen(match->name) + 1);
	if (name && match->size)
		(void)vec_push(&variables->list,
			       (struct variable){ match->offset, match->size, name });
}

static int variable_compare(const void *a, const void *b)
{
	uint64_t left = ((const struct variable *)a)->offset;
	uint64_t right = ((const struct variable *)b)->offset;
	return (left > right) - (left < right);
}

static struct globals_table table_attach(struct insn_state *state, const struct object *object,
					 struct variables *variables)
{
	struct globals_table table = { .key = KEY_SALT };
	scoped(buf_deinit) struct buf out = { 0 };
	buf_put_sized(&out, (struct bytes){ (const void *)object->path, strlen(object->path) + 1 });
	uint64_t previous = 0;
	vec_sort(&variables->list, variable_compare);
	vec_for_each(&variables->list, variable) {
		buf_put_varint(&out, variable->offset - previous);
		buf_put_varint(&out, variable->size);
		buf_put_sized(&out, intern_get(&variables->names, variable->name));
		previous = variable->offset;
		table.size = MAX(table.size, variable->offset + variable->size);
	}
	if (out.failed || !table.size)
		return (struct globals_table){ 0 };
	for (size_t i = 0; i < out.size; i++)
		table.key = hash_number(table.key ^ out.data[i]);
	table.key |= 1;
	attachment_add(state->writer, table.key, buf_bytes(&out));
	return table;
}

static struct globals_table table_find(struct insn_state *state, struct object *object)
{
	const struct map_entry *known = map_find(&state->table_indices, (uintptr_t)object);
	struct globals_table *old = known ? &state->tables.items[known->value] : NULL;
	if (old && (!old->key || attachment_renew(state->writer, old->key)))
		return *old;

	struct variables variables = { 0 };
	struct inspector *inspector = stacks_inspector(state->writer);
	if (inspector)
		inspector_match(inspector, object, "*", SYMBOL_DATA, variable_add, &variables);
	struct globals_table table = table_attach(state, object, &variables);
	vec_deinit(&variables.list);
	intern_deinit(&variables.names);

	table.object = object;
	if (old)
		return *old = table;
	struct map_entry *entry = vec_reserve(&state->tables, state->tables.count + 1)
					  ? map_insert(&state->table_indices, (uintptr_t)object)
					  : NULL;
	if (entry) {
		entry->value = state->tables.count++;
		state->tables.items[entry->value] = table;
		object_get(object);
	}
	return table;
}

static void object_announce(struct insn_state *state, struct insn_process *known,
			    const struct mapping *first, const struct tracer_event *run)
{
	struct globals_table table = table_find(state, first->object);
	struct map_entry *entry = table.key ? map_insert(&known->globals, first->start) : NULL;
	if (!entry || entry->value == table.key + state->epoch)
		return;
	entry->value = table.key + state->epoch;
	struct tracer_event event = *run;
	event.kind = EVENT_insn_globals;
	event.insn_globals = (struct event_insn_globals){ first->start, table.size, table.key };
	writer_emit(state->writer, &event);
}

void insn_globals_emit(struct insn_state *state, struct insn_process *known,
		       const struct process *process, const struct tracer_event *run)
{
	if (known->globals_epoch == state->epoch)
		return;
	known->globals_epoch = state->epoch;
	const struct mapping *first = NULL;
	for (const struct mapping *mapping = process_next_mapping(process, 0); mapping;
	     mapping = process_next_mapping(process, mapping->end)) {
		if (!first || first->object != mapping->object)
			first = mapping;
		if (mapping->prot & PROT_EXEC && *mapping->object->path == '/' && !first->offset)
			object_announce(state, known, first, run);
	}
}
