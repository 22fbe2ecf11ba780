#include "reader/clone.h"

#include "reader/state.h"

bool reader_can_clone(const struct tracer_reader *reader)
{
	return !reader->input.stream && !reader->dictionary.namer;
}

struct tracer_error *reader_clone(const struct tracer_reader *origin, struct tracer_reader **ret)
{
	scoped(tracer_reader_close_pointee) struct tracer_reader *reader =
		calloc(1, sizeof(*reader));
	if (!reader)
		return tracer_error_nomem();
	reader->is_clone = true;
	reader->filter = origin->filter;
	reader->request_glob = origin->request_glob;
	reader->scope = origin->scope;
	reader->dictionary.keeps_internal = origin->dictionary.keeps_internal;
	reader->events.input = &reader->input;
	memcpy(reader->layouts, origin->layouts, sizeof(reader->layouts));
	TRY(input_clone(&reader->input, &origin->input));
	vec_for_each(&origin->info, pair)
		if (!vec_push(&reader->info, *pair))
			return tracer_error_nomem();
	reader_want(reader, ALL_KINDS);
	TRY(reader_rewind(reader));
	*ret = take_ptr(reader);
	return NULL;
}

struct tracer_error *reader_import_stack(struct tracer_reader *reader,
					 const struct tracer_reader *clone, uint32_t *stack)
{
	*stack = dictionary_import_stack(&reader->dictionary, &clone->dictionary, *stack);
	return reader->dictionary.out_of_memory ? tracer_error_nomem() : NULL;
}

void reader_import_damage(struct tracer_reader *reader, const struct tracer_reader *clone)
{
	if (clone->input.damaged)
		input_mark_damage(&reader->input, clone->input.first_damage);
}
