/* The kinds of value in tracer.conf. Each parser takes text without spaces around it. */
#pragma once

#include "control/message.h"

typedef struct tracer_error *value_parser_fn(const char *text, json_t **ret);

value_parser_fn value_flag, value_string, value_count, value_size, value_duration, value_ring,
	value_buffer, value_file_size, value_cpus, value_events, value_group;
