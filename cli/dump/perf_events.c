/* Page faults and tracepoints. */
#include "dump/dump.h"
#include "query/tracepoint_fields.h"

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

static void tracepoint_value(struct dump *dump, const struct tracepoint_field *field,
			     bool is_static)
{
	char name[FIELD_NAME_SIZE];
	bytes_to_string(field->name, name, sizeof(name));
	/* A static probe does not say which of its arguments are pointers. */
	if (is_static && field->type == TRACEPOINT_UINT && !dump->json)
		dump_cell(dump, name, field->number > UINT32_MAX ? CELL_ADDRESS : CELL_ID,
			  cell_number(field->number));
	else if (field->type == TRACEPOINT_ADDR)
		dump_address(dump, name, field->number);
	else if (field->type == TRACEPOINT_UINT)
		dump_cell(dump, name, CELL_COUNT, cell_number(field->number));
	else if (field->type == TRACEPOINT_INT)
		dump_number(dump, name, (int64_t)field->number);
	else if (field->type == TRACEPOINT_TEXT)
		dump_text(dump, name, field->bytes);
	else
		dump_data(dump, name, field->bytes);
}

static void tracepoint_fields(struct dump *dump, const struct tracer_event *event)
{
	const char *name = reader_string(dump->reader, (uint32_t)event->tracepoint.event);
	dump_string(dump, "event", name);
	dump_open(dump, "fields", '{');
	struct tracepoint_field field;
	for (struct cursor cur = tracepoint_fields_of(event); tracepoint_field_next(&cur, &field);)
		tracepoint_value(dump, &field, !strncmp(name, "usdt:", strlen("usdt:")));
	dump_close(dump, '}');
}

DUMP_FIELDS_PRINTER(fault, fault_fields);
DUMP_FIELDS_PRINTER(tracepoint, tracepoint_fields);
