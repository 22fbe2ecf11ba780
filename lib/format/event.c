#include "format/event.h"

#include "base/buf.h"
#include "base/util.h"

#define F(type, name) { #name, FIELD_##type },
#define AS_FIELDS(id, name, fields)                                    \
	static const struct field_info name##_fields[] = { fields };   \
	_Static_assert(ARRAY_SIZE(name##_fields) <= EVENT_FIELD_LIMIT, \
		       #name " has too many fields");
TRACER_EVENTS(AS_FIELDS)

#define AS_INFO(id, name, fields) [id] = { #name, name##_fields, ARRAY_SIZE(name##_fields) },
const struct kind_info event_kinds[EVENT_KIND_LIMIT] = { TRACER_EVENTS(AS_INFO) };

uint32_t event_kind_find(struct bytes name)
{
	for (uint32_t kind = 1; kind < EVENT_KIND_LIMIT; kind++)
		if (event_kinds[kind].name &&
		    bytes_equal(name, bytes_of_string(event_kinds[kind].name)))
			return kind;
	return 0;
}

struct kind_layout event_kind_layout(uint32_t kind)
{
	const struct kind_info *info = &event_kinds[kind];
	uint32_t of[FIELD_TYPE_COUNT] = { 0 };
	for (uint32_t i = 0; i < info->field_count; i++)
		of[info->fields[i].type] |= 1u << i;
	return (struct kind_layout){
		.field_count = info->field_count,
		.keyed = of[FIELD_KEY] & 1,
		.deltas = of[FIELD_DELTA] | of[FIELD_ADDR],
		.zigzags = of[FIELD_DELTA] | of[FIELD_ADDR] | of[FIELD_INT],
		.strings = of[FIELD_STRING],
		.stacks = of[FIELD_STACK],
		.spans = of[FIELD_TEXT] | of[FIELD_DATA],
	};
}

uint64_t field_append(struct buf *heap, struct bytes bytes)
{
	size_t offset = heap->size;
	buf_put(heap, bytes.data, bytes.size);
	return field_span(offset, heap->size - offset);
}
