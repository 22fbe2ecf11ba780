#include "runtimes/v8/layout.h"

#include <fnmatch.h>

#define CONSTANT_LIMIT 4096
#define FULL_POINTER_SHIFT 31 /* Of small integers. It is 0 where pointers are compressed. */
#define PREFIX "v8dbg_"

/* A row belongs here once tests/e2e/runtimes/test_node.py has passed with it. */
static const struct v8_version versions[] = {
	{ 10, 2, 16, 24, 48, 40, 0, 8, 32, 2, 6, 7, 1, 104 },  /* Node 18 */
	{ 11, 3, 16, 24, 48, 56, 40, 0, 32, 2, 6, 7, 1, 112 }, /* Node 20 */
	{ 12, 4, 8, 16, 48, 52, 40, 16, 24, 2, 6, 7, 1, 112 }, /* Node 22 */
	{ 13, 6, 8, 16, 52, 56, 40, 16, 24, 3, 7, 8, 1, 112 }, /* Node 24 */
	{ 14, 1, 8, 16, 52, 56, 40, 16, 24, 3, 7, 8, 2, 112 }, /* Node 25 */
	{ 14, 6, 8, 16, 52, 56, 40, 16, 24, 3, 7, 8, 2, 112 }, /* Node 26 */
};

static const struct constant {
	bool needed;
	size_t member;
	const char *glob;
} constants[] = {
#define AS_CONSTANT(needed, member, glob) \
	{ needed, offsetof(struct v8_layout, member), PREFIX glob },
	V8_CONSTANTS(AS_CONSTANT)
};

static void address_note(void *arg, const struct runtime_symbol *symbol)
{
	uint64_t *addresses = arg;
	for (size_t i = 0; i < ARRAY_SIZE(constants); i++)
		if (!fnmatch(constants[i].glob, symbol->name, FNM_EXTMATCH))
			addresses[i] = symbol->address;
}

/* 0 if it is in the .bss. */
static uint32_t constant_at(struct runtime_process *process, uint64_t address)
{
	uint32_t value;
	return address && runtime_read_file(process, address, &value, sizeof(value)) ? value : 0;
}

/* Notes the addresses of the major and the minor number. */
static void version_note(void *arg, const struct runtime_symbol *symbol)
{
	((uint64_t *)arg)[strstr(symbol->name, "minor") != NULL] = symbol->address;
}

static bool constants_read(struct runtime_process *process, struct v8_layout *layout)
{
	uint64_t addresses[ARRAY_SIZE(constants)] = { 0 };
	runtime_symbols(process, PREFIX "*", address_note, addresses);
	for (size_t i = 0; i < ARRAY_SIZE(constants); i++) {
		uint32_t value = constant_at(process, addresses[i]);
		if ((constants[i].needed && !value) || value >= CONSTANT_LIMIT)
			return false;
		memcpy((char *)layout + constants[i].member, &value, sizeof(value));
	}
	layout->type_instructions = layout->type_instructions ?: layout->type_code;
	return layout->integer_shift == FULL_POINTER_SHIFT;
}

/* Without them, baseline code has no lines. */
static bool bytecode_sizes_read(struct runtime_process *process, struct v8_layout *layout)
{
	uint64_t size,
		table = runtime_symbol(
			process, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE", &size);
	uint64_t count = size / ARRAY_SIZE(layout->bytecode_sizes);
	if (!table || count > sizeof(*layout->bytecode_sizes))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(layout->bytecode_sizes); i++)
		if (!runtime_read_file(process, table + i * count, layout->bytecode_sizes[i],
				       count))
			return false;
	return true;
}

bool v8_layout_find(struct runtime_process *process, struct v8_layout *ret)
{
	struct v8_layout layout = { 0 };
	uint64_t addresses[2] = { 0 };
	runtime_symbols(process, "_ZN2v88internal7Version6m@(aj|in)or_E", version_note, addresses);
	uint32_t major = constant_at(process, addresses[0]),
		 minor = constant_at(process, addresses[1]);
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		if (versions[i].major == major && versions[i].minor == minor)
			layout.version = &versions[i];
	if (!layout.version) {
		runtime_warn(
			process,
			"V8 %u.%u is not known (those of Node 18, 20, 22 and 24 to 26 are): no "
			"JavaScript frames",
			major, minor);
		return false;
	}
	if (!constants_read(process, &layout)) {
		runtime_warn(process,
			     "this build of V8 %u.%u has a layout of its own: no JavaScript frames",
			     major, minor);
		return false;
	}
	*ret = layout;
	return true;
}

/* Not a part that the compiler has split off. */
static void collector_note(void *arg, const struct runtime_symbol *symbol)
{
	struct v8_layout *layout = arg;
	if (symbol->size > layout->collector_size) {
		layout->collector_start = symbol->address;
		layout->collector_size = symbol->size;
	}
}

void v8_layout_complete(struct runtime_process *process, struct v8_layout *layout)
{
	layout->has_bytecode_sizes = bytecode_sizes_read(process, layout);
	runtime_symbols(process, "_ZN2v88internal4Heap14CollectGarbageE*", collector_note, layout);
}
