/* The names of the files and sockets that records refer to by id. */
#pragma once

#include "writer/writer.h"

/* The name, until the next record is handled; "" if its record was lost. */
/* PHP names a session's file after its cookie. Overwrites such a name's secret part. */
void path_mask_secret(char *path, size_t size);
const char *files_name(struct writer *writer, uint64_t id);
/* The same as a string of this segment. A socket's first use adds its socket event. */
uint32_t files_string(struct writer *writer, uint64_t id);
/* NULL unless it is a socket. It lasts as the name does. */
const struct socket_facts *files_socket(struct writer *writer, uint64_t id);

/* Starts an event of that kind with the time and the ids of a record. */
static inline void event_from_header(const struct record *header, uint32_t kind,
				     struct tracer_event *event)
{
	event->time = header->time;
	event->kind = kind;
	event->flags = 0;
	event->cpu = header->cpu == RECORD_NO_CPU ? TRACER_NO_CPU : header->cpu;
	event->pid = header->pid;
	event->tid = header->tid;
}
