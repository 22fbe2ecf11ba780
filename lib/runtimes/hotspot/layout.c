#include "runtimes/hotspot/layout.h"

#define ENTRY_LIMIT 4096
#define ENTRY_SIZE_LIMIT 128
#define NAME_SIZE 64
#define SYMBOL_PREFIX "gHotSpotVM"

static const struct field {
	size_t member;
	bool needed;
	const char *names[3];
} fields[] = {
#define AS_FIELD(member, needed, ...) \
	{ offsetof(struct hotspot_layout, member), needed, { __VA_ARGS__ } },
	HOTSPOT_FIELDS(AS_FIELD)
};

/* The variables that say where the tables are, and how their entries are laid out. */
enum table_variable {
	STRUCTS,
	STRUCT_STRIDE,
	STRUCT_TYPE_NAME,
	STRUCT_FIELD_NAME,
	STRUCT_IS_STATIC,
	STRUCT_OFFSET,
	STRUCT_ADDRESS,
	TYPES,
	TYPE_STRIDE,
	TYPE_NAME,
	TYPE_SIZE,
	VARIABLE_COUNT,
};

static const char *const variable_names[VARIABLE_COUNT] = {
	[STRUCTS] = "Structs",
	[STRUCT_STRIDE] = "StructEntryArrayStride",
	[STRUCT_TYPE_NAME] = "StructEntryTypeNameOffset",
	[STRUCT_FIELD_NAME] = "StructEntryFieldNameOffset",
	[STRUCT_IS_STATIC] = "StructEntryIsStaticOffset",
	[STRUCT_OFFSET] = "StructEntryOffsetOffset",
	[STRUCT_ADDRESS] = "StructEntryAddressOffset",
	[TYPES] = "Types",
	[TYPE_STRIDE] = "TypeEntryArrayStride",
	[TYPE_NAME] = "TypeEntryTypeNameOffset",
	[TYPE_SIZE] = "TypeEntrySizeOffset",
};

struct tables {
	struct runtime_process *process;
	struct hotspot_layout *layout;
	uint64_t variables[VARIABLE_COUNT];
};

static uint64_t *member_of(const struct hotspot_layout *layout, const struct field *field)
{
	return (uint64_t *)((uintptr_t)layout + field->member);
}

static void variable_read(void *arg, const struct runtime_symbol *symbol)
{
	struct tables *tables = arg;
	for (size_t i = 0; i < VARIABLE_COUNT; i++)
		if (!strcmp(symbol->name + strlen(SYMBOL_PREFIX), variable_names[i]))
			tables->variables[i] = peek64(tables->process, symbol->address);
}

static void field_offer(struct hotspot_layout *layout, const char *name, uint64_t value)
{
	for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++)
		for (size_t i = 0; i < ARRAY_SIZE(field->names) && field->names[i]; i++)
			if (!strcmp(name, field->names[i]))
				*member_of(layout, field) = value;
}

/* Reads an entry, and the name of its type. False after the last. */
static bool entry_read(struct tables *tables, enum table_variable table, size_t index,
		       struct buf *entry, char type[NAME_SIZE])
{
	const uint64_t *variables = tables->variables;
	uint64_t stride = variables[table == STRUCTS ? STRUCT_STRIDE : TYPE_STRIDE];
	uint64_t name = variables[table == STRUCTS ? STRUCT_TYPE_NAME : TYPE_NAME];
	return index < ENTRY_LIMIT &&
	       peek_bytes(tables->process, variables[table] + index * stride, stride,
			  ENTRY_SIZE_LIMIT, entry) &&
	       runtime_read_string(tables->process, field_get(buf_bytes(entry), name, WORD_SIZE),
				   type, NAME_SIZE);
}

void hotspot_layout_read(struct runtime_process *process, struct hotspot_layout *ret)
{
	struct tables tables = { process, ret, { 0 } };
	const uint64_t *variables = tables.variables;
	scoped(buf_deinit) struct buf entry = { 0 };
	char type[NAME_SIZE], field[NAME_SIZE], name[2 * NAME_SIZE + 2];
	memset(ret, 0xff, sizeof(*ret));
	runtime_symbols(process, SYMBOL_PREFIX "*", variable_read, &tables);

	for (size_t i = 0; entry_read(&tables, STRUCTS, i, &entry, type); i++) {
		struct bytes copy = buf_bytes(&entry);
		uint64_t text = field_get(copy, variables[STRUCT_FIELD_NAME], WORD_SIZE);
		if (!runtime_read_string(process, text, field, sizeof(field)))
			continue;
		bool is_static = field_get(copy, variables[STRUCT_IS_STATIC], sizeof(uint32_t));
		snprintf(name, sizeof(name), "%s::%s", type, field);
		field_offer(ret, name,
			    field_get(copy, variables[is_static ? STRUCT_ADDRESS : STRUCT_OFFSET],
				      WORD_SIZE));
	}
	for (size_t i = 0; entry_read(&tables, TYPES, i, &entry, type); i++)
		field_offer(ret, type,
			    field_get(buf_bytes(&entry), variables[TYPE_SIZE], WORD_SIZE));
}

const char *hotspot_layout_lack(const struct hotspot_layout *layout)
{
	for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++)
		if (field->needed && *member_of(layout, field) == FIELD_ABSENT)
			return field->names[0];
	return NULL;
}
