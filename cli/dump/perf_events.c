/* Page faults and tracepoints. */
#include "base/cursor.h"
#include "dump/dump.h"

#define FIELD_NAME_SIZE 128

static void fault_fields(struct dump *dump, const struct tracer_event *event)
{
	const struct event_fault *fault = &event->fault;
	dump_address(dump, "addr", fault->addr);
	dump_cell(dump, "phys", CELL_ADDRESS, cell_number_if(fault->phys, fault->phys));
	dump_cell(dump, "page_size", CELL_ID, cell_number_if(fault->page_size, fault->page_size));
	dump_flag(dump, "major", fault->major);
	dump_address(dump, "ip", fault->ip);
	const struct mapping *mapping =
		event->task ? process_mapping(event->task->process, fault->addr) : NULL;
	dump_string(dump, "object", mapping ? mapping->object->path : NULL);
}

static void tracepoint_value(struct dump *dump, const char *name, struct cursor *cur)
{
	switch (cursor_u8(cur)) {
	case TRACEPOINT_UINT:
		dump_cell(dump, name, CELL_COUNT, cell_number(cursor_varint(cur)));
		break;
	case TRACEPOINT_INT:
		dump_number(dump, name, zigzag_decode(cursor_varint(cur)));
		break;
	case TRACEPOINT_ADDR:
		dump_address(dump, name, cursor_varint(cur));
		break;
	case TRACEPOINT_TEXT:
		dump_text(dump, name, cursor_sized(cur));
		break;
	default: /* TRACEPOINT_DATA, and any type of a later release. */
		dump_data(dump, name, cursor_sized(cur));
	}
}

static void tracepoint_fields(struct dump *dump, const struct tracer_event *event)
{
	dump_string(dump, "event", reader_string(dump->reader, (uint32_t)event->tracepoint.event));
	struct cursor cur = cursor_of(event_bytes(event, event->tracepoint.fields));
	dump_open(dump, "fields", '{');
	while (cursor_left(&cur) && !cur.failed) {
		char name[FIELD_NAME_SIZE];
		bytes_to_string(cursor_sized(&cur), name, sizeof(name));
		tracepoint_value(dump, name, &cur);
	}
	dump_close(dump, '}');
}

DUMP_FIELDS_PRINTER(fault, fault_fields);
DUMP_FIELDS_PRINTER(tracepoint, tracepoint_fields);
