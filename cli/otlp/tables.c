#include "otlp/tables.h"

#include "exports/message.h"

void tables_init(struct tables *tables, const struct tracer_reader *reader)
{
	*tables = (struct tables){ reader };
	for (size_t table = 0; table < TABLE_COUNT; table++)
		tables->failed |= !intern_add(&tables->rows[table], "", 0);
}

void tables_deinit(struct tables *tables)
{
	for (size_t table = 0; table < TABLE_COUNT; table++)
		intern_deinit(&tables->rows[table]);
	map_deinit(&tables->locations);
	map_deinit(&tables->stacks);
	vec_deinit(&tables->path);
	buf_deinit(&tables->row);
	buf_deinit(&tables->text);
}

static int32_t bytes_index(struct tables *tables, enum table table, const struct buf *bytes)
{
	uint32_t id =
		bytes->failed ? 0 : intern_add(&tables->rows[table], bytes->data, bytes->size);
	tables->failed |= !id;
	return id ? (int32_t)(id - 1) : 0;
}

static int32_t row_index(struct tables *tables, enum table table, const ProtobufCMessage *row)
{
	tables->row.size = 0;
	message_put(&tables->row, row);
	return bytes_index(tables, table, &tables->row);
}

int32_t tables_string(struct tables *tables, const char *text)
{
	valid_text(&tables->text, text);
	return bytes_index(tables, TABLE_STRINGS, &tables->text);
}

int32_t tables_text_attribute(struct tables *tables, const char *key, const char *text)
{
	Otlp__TableAttribute attribute = OTLP__TABLE_ATTRIBUTE__INIT;
	attribute.key = tables_string(tables, key);
	Otlp__Value value = value_of_text(valid_text(&tables->text, text));
	attribute.value = &value;
	return row_index(tables, TABLE_ATTRIBUTES, &attribute.base);
}

static int32_t function_index(struct tables *tables, const char *name, const char *file)
{
	Otlp__Function function = OTLP__FUNCTION__INIT;
	function.name = tables_string(tables, name);
	function.file = tables_string(tables, file);
	return row_index(tables, TABLE_FUNCTIONS, &function.base);
}

static int32_t mapping_index(struct tables *tables, const struct frame *frame)
{
	Otlp__Mapping mapping = OTLP__MAPPING__INIT;
	mapping.path = tables_string(tables, reader_string(tables->reader, frame->object));
	int32_t build_id;
	if (frame->build_id) {
		build_id = tables_text_attribute(tables, "process.executable.build_id.gnu",
						 reader_string(tables->reader, frame->build_id));
		message_set_one(mapping, attributes, &build_id);
	}
	return row_index(tables, TABLE_MAPPINGS, &mapping.base);
}

/* In the words of OpenTelemetry's semantic conventions. */
static const char *frame_type(const struct frame *frame)
{
	const char *runtime = runtime_name(frame_flags_runtime(frame->flags));
	return frame->flags & FRAME_KERNEL  ? "kernel"
	       : !strcmp(runtime, "python") ? "cpython"
	       : !strcmp(runtime, "v8")	    ? "v8js"
					    : runtime;
}

/* Frame 0 stands for a missing stack. */
static int32_t location_add(struct tables *tables, uint32_t frame_id)
{
	const struct tracer_reader *reader = tables->reader;
	const struct frame *frame = frame_id ? reader_frame(reader, frame_id) : NULL;
	Otlp__Location location = OTLP__LOCATION__INIT;
	Otlp__Line lines[INLINE_DEPTH_LIMIT], *pointers[INLINE_DEPTH_LIMIT];
	location.lines = pointers;
	location.n_lines = frame ? MIN(frame->name_count, INLINE_DEPTH_LIMIT) : 1;
	for (uint32_t i = 0; i < location.n_lines; i++) {
		otlp__line__init(pointers[i] = &lines[i]);
		lines[i].line = frame ? frame->names[i].line : 0;
		lines[i].function =
			frame ? function_index(tables, reader_function(reader, frame, i),
					       reader_string(reader, frame->names[i].file))
			      : function_index(tables, "[unknown]", "");
	}
	int32_t type = tables_text_attribute(tables, "profile.frame.type",
					     frame ? frame_type(frame) : "native");
	message_set_one(location, attributes, &type);
	if (frame && !(frame->flags & (FRAME_SOURCE | FRAME_TRUNCATED))) {
		location.mapping = mapping_index(tables, frame);
		location.address = frame->offset;
	}
	return row_index(tables, TABLE_LOCATIONS, &location.base);
}

static int32_t index_cached(struct tables *tables, struct map *cache, uint32_t id,
			    int32_t (*add)(struct tables *tables, uint32_t id))
{
	struct map_entry *entry = map_insert(cache, id);
	tables->failed |= !entry;
	if (entry && !entry->value)
		entry->value = (uint64_t)add(tables, id);
	return entry ? (int32_t)entry->value : 0;
}

static int32_t stack_add(struct tables *tables, uint32_t stack)
{
	tables->path.count = 0;
	do {
		struct stack_node node = reader_stack(tables->reader, stack);
		int32_t location =
			index_cached(tables, &tables->locations, node.frame, location_add);
		tables->failed |= !vec_push(&tables->path, location);
		stack = node.callers;
	} while (stack);
	Otlp__Stack row = OTLP__STACK__INIT;
	row.locations = tables->path.items;
	row.n_locations = tables->path.count;
	return row_index(tables, TABLE_STACKS, &row.base);
}

int32_t tables_stack(struct tables *tables, uint32_t stack)
{
	return index_cached(tables, &tables->stacks, stack, stack_add);
}

/* A new array, which borrows the rows. */
static ProtobufCBinaryData *rows_list(const struct tables *tables, enum table table, size_t *count)
{
	const struct intern *rows = &tables->rows[table];
	ProtobufCBinaryData *list = calloc((size_t)intern_count(rows) + 1, sizeof(*list));
	*count = list ? intern_count(rows) : 0;
	for (uint32_t i = 0; i < *count; i++) {
		struct bytes row = intern_get(rows, i + 1);
		list[i] = (ProtobufCBinaryData){ row.size, (uint8_t *)row.data };
	}
	return list;
}

void tables_put(const struct tables *tables, struct buf *out)
{
	Otlp__Dictionary all = OTLP__DICTIONARY__INIT;
	ProtobufCBinaryData *lists[TABLE_COUNT] = {
		all.mappings = rows_list(tables, TABLE_MAPPINGS, &all.n_mappings),
		all.locations = rows_list(tables, TABLE_LOCATIONS, &all.n_locations),
		all.functions = rows_list(tables, TABLE_FUNCTIONS, &all.n_functions),
		all.links = rows_list(tables, TABLE_LINKS, &all.n_links),
		all.strings = rows_list(tables, TABLE_STRINGS, &all.n_strings),
		all.attributes = rows_list(tables, TABLE_ATTRIBUTES, &all.n_attributes),
		all.stacks = rows_list(tables, TABLE_STACKS, &all.n_stacks),
	};
	Otlp__Request request = OTLP__REQUEST__INIT;
	request.dictionary = &all;
	message_put(out, &request.base);
	for (size_t table = 0; table < TABLE_COUNT; table++) {
		out->failed |= tables->failed || !lists[table];
		free(lists[table]);
	}
}
