/* Which methods, inlined ones included, an address of compiled code belongs to. */
#include "jit_registers.h"
#include "runtimes/hotspot/hotspot.h"

#define SCOPE_LIMIT 128
#define SCOPE_HEADER_SIZE 16 /* Three numbers of at most five bytes. */
#define PCS_SIZE_LIMIT (4 * MIB)
/* Instructions to read ahead: a compiled method needs only its prologue or epilogue. */
#define METHOD_LOOKAHEAD 12
#define INTERPRETER_LOOKAHEAD 48
#define STUB_LOOKAHEAD 256

struct description {
	uint32_t scope; /* An offset into the scope records; 0 for none. */
	bool exact;
};

/*
 * The compiler describes the addresses of calls and safepoints. Any other belongs to the next of
 * those, as it does for HotSpot's own profiler.
 */
static bool description_find(struct hotspot *vm, const struct blob *blob, uint64_t address,
			     struct description *ret)
{
	const struct hotspot_layout *layout = &vm->layout;
	*ret = (struct description){ 0 };
	if (!layout->pc_size ||
	    !peek_bytes(vm->process, blob->pcs, blob->pcs_size, PCS_SIZE_LIMIT, &vm->table))
		return false;
	int64_t wanted = (int64_t)(address - blob->code);
	for (size_t i = 0; i < vm->table.size / layout->pc_size && !ret->scope; i++) {
		struct bytes entry = { vm->table.data + i * layout->pc_size, layout->pc_size };
		int32_t offset = (int32_t)field_get(entry, layout->pc_offset, 4);
		if (offset >= wanted)
			*ret = (struct description){
				(uint32_t)field_get(entry, layout->pc_scope, 4), offset == wanted
			};
	}
	return true;
}

/* A record has its caller's offset, the method's place in the metadata, and the bytecode index. */
static size_t scopes_read(struct hotspot *vm, const struct blob *blob, uint32_t offset,
			  struct scope ret[SCOPE_LIMIT])
{
	size_t count = 0;
	for (; offset; count++) {
		unsigned char record[SCOPE_HEADER_SIZE];
		if (count == SCOPE_LIMIT ||
		    !runtime_read(vm->process, blob->scopes + offset, record, sizeof(record)))
			return 0;
		struct cursor cur = cursor_of((struct bytes){ record, sizeof(record) });
		offset = compressed_read(vm, &cur);
		uint64_t slot = blob->metadata + (compressed_read(vm, &cur) - 1ULL) * WORD_SIZE;
		uint32_t index =
			compressed_read(vm, &cur); /* 0 is the entry, before any bytecode. */
		const struct java_method *method = method_find(vm, peek64(vm->process, slot));
		if (!method || cur.failed)
			return 0;
		ret[count] = (struct scope){ method->function,
					     method_line(method, index ? index - 1 : 0) };
	}
	return count;
}

static struct code_site *site_create(struct hotspot *vm, uint64_t address)
{
	struct blob *blob = blob_find(vm, address);
	if (!blob)
		return NULL;
	struct scope scopes[SCOPE_LIMIT];
	struct description description = { 0 };
	size_t count = 0;
	if (blob->kind == BLOB_COMPILED) {
		if (!description_find(vm, blob, address, &description))
			return NULL;
		const struct java_method *method =
			description.scope ? NULL : method_find(vm, blob->method);
		if (method)
			scopes[count++] = (struct scope){ method->function, 0 };
		else if (!(count = scopes_read(vm, blob, description.scope, scopes)))
			return NULL;
		/* If it was freed meanwhile, the tables that were read may be another's. */
		if (!blob_is_there(vm, blob))
			return NULL;
	}
	struct code_site *site = pool_allocate(&vm->pool, sizeof(*site) + count * sizeof(*scopes));
	if (!site)
		return NULL;
	site->blob = blob;
	site->is_described = description.exact;
	site->follows_call = !description.exact && generated_follows_call(vm->process, address);
	site->scope_count = (uint16_t)count;
	memcpy(site->scopes, scopes, count * sizeof(*scopes));
	return site;
}

struct code_site *site_find(struct hotspot *vm, uint64_t address)
{
	struct code_site *site = map_get(&vm->sites, address);
	if (site && blob_still_holds(vm, site->blob, address))
		return site;
	site = site_create(vm, address);
	struct map_entry *entry = site ? map_insert(&vm->sites, address) : NULL;
	return entry ? entry->pointer = site : NULL;
}

const struct frame_exit *site_exit(struct hotspot *vm, struct code_site *site, uint64_t address)
{
	const struct blob *blob = site->blob;
	if (site->has_exit)
		return &site->exit;
	struct frame_exit_query query = {
		.start = blob->address,
		.end = blob->end,
		.watched_register = HOTSPOT_SENDER_SP_REGISTER(vm->version),
	};
	if (blob->kind == BLOB_COMPILED) {
		query.instruction_limit = METHOD_LOOKAHEAD;
		query.frame_size = blob->frame_size;
	} else if (blob->kind == BLOB_INTERPRETER) {
		query.instruction_limit = INTERPRETER_LOOKAHEAD;
	} else {
		query.instruction_limit = STUB_LOOKAHEAD;
		query.through_calls = true;
	}
	site->exit = generated_exit(vm->process, query, address);
	site->has_exit = true;
	return &site->exit;
}
