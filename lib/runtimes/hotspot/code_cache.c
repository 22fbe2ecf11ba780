/* Finds the piece of generated code that holds an address. */
#include "runtimes/hotspot/hotspot.h"

#define SEGMENT_FREE 0xff
#define SEGMENT_WINDOW 1024
#define SEGMENT_HOP_LIMIT 65536
#define SEGMENT_SHIFT_LIMIT 16
#define HEADER_SIZE_LIMIT 1024
#define FRAME_WORD_LIMIT (1 << 20)
#define FIRST_VERSION_WITH_SEPARATE_DATA 23

static bool code_heap_add(struct hotspot *vm, uint64_t address)
{
	const struct hotspot_layout *layout = &vm->layout;
	uint64_t memory = address + layout->heap_memory, map = address + layout->heap_segment_map;
	struct code_heap heap = {
		.start = peek64(vm->process, memory + layout->space_low),
		.end = peek64(vm->process, memory + layout->space_high),
		.segment_map = peek64(vm->process, map + layout->space_low),
		.segment_shift = peek32(vm->process, address + layout->heap_segment_shift),
	};
	vm->heaps[vm->heap_count++] = heap;
	return heap.start && heap.start < heap.end && heap.segment_map &&
	       heap.segment_shift <= SEGMENT_SHIFT_LIMIT;
}

bool code_heaps_read(struct hotspot *vm)
{
	const struct hotspot_layout *layout = &vm->layout;
	vm->heap_count = 0;
	if (layout->single_heap != FIELD_ABSENT)
		return code_heap_add(vm, peek64(vm->process, layout->single_heap));
	uint64_t array = peek64(vm->process, layout->heaps);
	uint64_t data = peek64(vm->process, array + layout->array_data);
	uint32_t count = peek32(vm->process, array + layout->array_length);
	for (size_t i = 0; i < MIN(count, CODE_HEAP_LIMIT); i++)
		if (!code_heap_add(vm, peek64(vm->process, data + i * WORD_SIZE)))
			return false;
	return count;
}

const struct code_heap *code_heap_of(const struct hotspot *vm, uint64_t address)
{
	for (const struct code_heap *heap = vm->heaps; heap < vm->heaps + vm->heap_count; heap++)
		if (address >= heap->start && address < heap->end)
			return heap;
	return NULL;
}

/* Each segment's byte in the map says how far to go back towards its block's first segment. */
static uint64_t block_find(struct hotspot *vm, const struct code_heap *heap, uint64_t address)
{
	unsigned char window[SEGMENT_WINDOW];
	uint64_t segment = (address - heap->start) >> heap->segment_shift, first = 0;
	for (unsigned hops = 0; hops < SEGMENT_HOP_LIMIT; hops++) {
		if (!hops || segment < first) {
			first = segment - MIN(segment, sizeof(window) - 1);
			if (!runtime_read(vm->process, heap->segment_map + first, window,
					  segment - first + 1))
				return 0;
		}
		unsigned back = window[segment - first];
		if (!back)
			return heap->start + (segment << heap->segment_shift);
		if (back == SEGMENT_FREE || back > segment)
			return 0;
		segment -= back;
	}
	return 0;
}

/* The blob's header, as long as a compiled method's; empty unless its block is in use. */
static struct bytes header_read(struct hotspot *vm, uint64_t address,
				unsigned char copy[HEADER_SIZE_LIMIT])
{
	const struct hotspot_layout *layout = &vm->layout;
	struct bytes block = { copy, layout->block_size + layout->nmethod_size };
	if (layout->block_size > HEADER_SIZE_LIMIT || layout->nmethod_size > HEADER_SIZE_LIMIT ||
	    block.size > HEADER_SIZE_LIMIT ||
	    !runtime_read(vm->process, address - layout->block_size, copy, block.size) ||
	    !field_get(block, layout->block_used, 1))
		return (struct bytes){ 0 };
	return (struct bytes){ copy + layout->block_size, layout->nmethod_size };
}

static uint64_t blob_identity(const struct hotspot *vm, enum blob_kind kind, struct bytes header)
{
	const struct hotspot_layout *layout = &vm->layout;
	uint64_t id = kind == BLOB_COMPILED ? field_get(header, layout->nmethod_compile_id, 4) : 0;
	return hash_number(field_get(header, layout->blob_name, WORD_SIZE)) ^
	       (id << 32 | field_get(header, layout->blob_size, 4));
}

/* Where the tables of a compiled method lie: in the blob itself, or from JDK 23 beside it. */
static void tables_locate(const struct hotspot *vm, struct bytes header, struct blob *blob)
{
	const struct hotspot_layout *layout = &vm->layout;
	uint32_t pcs = (uint32_t)field_get(header, layout->nmethod_pcs_offset, 4);
	uint32_t scopes = (uint32_t)field_get(header, layout->nmethod_scopes_offset, 4);
	if (vm->version < FIRST_VERSION_WITH_SEPARATE_DATA) {
		blob->pcs = blob->address + pcs;
		blob->pcs_size = (uint32_t)field_get(header, layout->nmethod_dependencies, 4) - pcs;
		blob->scopes = field_get(header, layout->nmethod_scopes_begin, WORD_SIZE)
				       ?: blob->address + scopes;
		blob->metadata = blob->address + field_get(header, layout->nmethod_metadata, 4);
		return;
	}
	uint64_t data = field_get(header, layout->nmethod_immutable_data, WORD_SIZE);
	blob->pcs = data + pcs;
	blob->pcs_size = scopes - pcs;
	blob->scopes = data + scopes;
	if (layout->nmethod_metadata == FIELD_ABSENT)
		blob->metadata = field_get(header, layout->blob_mutable_data, WORD_SIZE) +
				 field_get(header, layout->blob_relocation_size, 4);
	else
		blob->metadata = blob->address + field_get(header, layout->blob_data_offset, 4) +
				 field_get(header, layout->nmethod_metadata, 2);
}

static bool blob_parse(struct hotspot *vm, struct bytes header, struct blob *blob)
{
	const struct hotspot_layout *layout = &vm->layout;
	char name[64];
	if (!runtime_read_string(vm->process, field_get(header, layout->blob_name, WORD_SIZE), name,
				 sizeof(name)))
		return false;
	uint64_t words = field_get(header, layout->blob_frame_size, 4);
	blob->frame_size = words < FRAME_WORD_LIMIT ? (uint32_t)words * WORD_SIZE : 0;
	blob->end = blob->address + field_get(header, layout->blob_size, 4);
	if (strcmp(name, "nmethod") != 0 && strcmp(name, "native nmethod") != 0) {
		blob->kind = !strcmp(name, "Interpreter") ? BLOB_INTERPRETER
			     : strstr(name, "adapters")	  ? BLOB_ADAPTER
							  : BLOB_STUB;
		blob->stub =
			runtime_function(vm->process, bytes_of_string(name), bytes_of_string(""));
		return blob->stub;
	}
	blob->kind = BLOB_COMPILED;
	blob->method = field_get(header, layout->nmethod_method, WORD_SIZE);
	blob->code = field_get(header, layout->blob_code_begin, WORD_SIZE)
			     ?: blob->address + field_get(header, layout->blob_code_offset, 4);
	blob->stubs = blob->address + field_get(header, layout->nmethod_stub_offset, 4);
	blob->original_pc_offset = (uint32_t)field_get(header, layout->nmethod_original_pc, 4);
	tables_locate(vm, header, blob);
	return true;
}

static struct blob *blob_add(struct hotspot *vm, uint64_t address, struct bytes header,
			     uint64_t now)
{
	struct blob parsed = { .address = address, .seen = now };
	if (!blob_parse(vm, header, &parsed))
		return NULL;
	parsed.identity = blob_identity(vm, parsed.kind, header);
	struct blob *blob = pool_allocate(&vm->pool, sizeof(*blob));
	struct map_entry *entry = blob ? map_insert(&vm->blobs, address) : NULL;
	if (!entry)
		return NULL;
	*blob = parsed;
	return entry->pointer = blob;
}

struct blob *blob_find(struct hotspot *vm, uint64_t address)
{
	const struct code_heap *heap = code_heap_of(vm, address);
	uint64_t now = now_ns(), block = heap ? block_find(vm, heap, address) : 0;
	if (!block)
		return NULL;
	unsigned char copy[HEADER_SIZE_LIMIT];
	uint64_t start = block + vm->layout.block_size;
	struct bytes header = header_read(vm, start, copy);
	if (!header.size)
		return NULL;
	struct blob *blob = map_get(&vm->blobs, start);
	if (blob && !blob->freed && blob->identity == blob_identity(vm, blob->kind, header)) {
		blob->seen = now;
	} else {
		if (blob)
			blob->replaced = true;
		blob = blob_add(vm, start, header, now);
	}
	return blob && address >= blob->address && address < blob->end ? blob : NULL;
}

bool blob_is_there(struct hotspot *vm, const struct blob *blob)
{
	unsigned char copy[HEADER_SIZE_LIMIT];
	struct bytes header = header_read(vm, blob->address, copy);
	return header.size && blob->identity == blob_identity(vm, blob->kind, header);
}

bool blob_still_holds(struct hotspot *vm, struct blob *blob, uint64_t address)
{
	if (blob->kind == BLOB_INTERPRETER || vm->time <= blob->seen)
		return true;
	if (!blob->freed && !blob->replaced) {
		uint64_t now = now_ns();
		blob->freed = !blob_is_there(vm, blob);
		if (!blob->freed) {
			blob->seen = now;
			return true;
		}
	}
	/* With nothing new there, it was freed after the stack was taken, or the process ended. */
	return !blob->replaced && !blob_find(vm, address);
}
