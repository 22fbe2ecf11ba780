/* A gzipped profile for pprof. */
#include <zlib.h>

#include "analysis/cpu/samples.h"
#include "exports/export.h"
#include "exports/message.h"
#include "pprof.pb-c.h"
#include "query/digest.h"
#include "text/safe.h"
#include "views/weights.h"

#define FLUSH_SIZE (256 * KIB)
#define MAX_VALUES 4

struct pprof {
	const struct tracer_reader *reader;
	gzFile file;
	struct buf out, scratch;
	struct intern strings; /* An index is the id less 1. */
	struct map locations, functions, mappings;
	VEC(uint64_t) path;
	size_t value_count;
};

static void pprof_deinit(struct pprof *pprof)
{
	if (pprof->file)
		gzclose(pprof->file);
	buf_deinit(&pprof->out);
	buf_deinit(&pprof->scratch);
	intern_deinit(&pprof->strings);
	map_deinit(&pprof->locations);
	map_deinit(&pprof->functions);
	map_deinit(&pprof->mappings);
	vec_deinit(&pprof->path);
}

#define PUT_ELEMENT(pprof, field, element)                   \
	do {                                                 \
		Pprof__Profile piece = PPROF__PROFILE__INIT; \
		__typeof__(element) *pointer = &(element);   \
		message_set_one(piece, field, &pointer);     \
		message_put(&(pprof)->out, &piece.base);     \
	} while (0)

static int64_t string_index(struct pprof *pprof, const char *text)
{
	uint32_t known = intern_count(&pprof->strings);
	uint32_t id = intern_add(&pprof->strings, text, strlen(text));
	pprof->out.failed |= !id;
	if (id > known) {
		pprof->scratch.size = 0;
		text_put_terminal(&pprof->scratch, bytes_of_string(text));
		text_string(&pprof->scratch);
		ProtobufCBinaryData data = { pprof->scratch.size, pprof->scratch.data };
		Pprof__Profile piece = PPROF__PROFILE__INIT;
		message_set_one(piece, strings, &data);
		message_put(&pprof->out, &piece.base);
	}
	return (int64_t)id - 1;
}

/* Gives the key a dense id. True if it had none. */
static bool id_assign(struct pprof *pprof, struct map *ids, uint64_t key, uint64_t *ret)
{
	struct map_entry *entry = map_insert(ids, key);
	pprof->out.failed |= !entry;
	bool is_new = entry && !entry->value;
	if (is_new)
		entry->value = ids->count;
	*ret = entry ? entry->value : 0;
	return is_new;
}

static uint64_t function_id(struct pprof *pprof, const char *name, const char *file)
{
	Pprof__Function function = PPROF__FUNCTION__INIT;
	function.name = string_index(pprof, name);
	function.file = string_index(pprof, file);
	if (id_assign(pprof, &pprof->functions,
		      (uint64_t)function.name << 32 | (uint64_t)function.file, &function.id))
		PUT_ELEMENT(pprof, functions, function);
	return function.id;
}

static uint64_t mapping_id(struct pprof *pprof, const struct frame *frame)
{
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;
	if (frame->object &&
	    id_assign(pprof, &pprof->mappings, (uint64_t)frame->object << 32 | frame->build_id,
		      &mapping.id)) {
		mapping.limit = UINT64_MAX;
		mapping.path = string_index(pprof, reader_string(pprof->reader, frame->object));
		mapping.build_id =
			string_index(pprof, reader_string(pprof->reader, frame->build_id));
		/* Or pprof would look for names in whatever file is at that path now. */
		mapping.has_functions = mapping.has_files = mapping.has_lines =
			mapping.has_inlined = true;
		PUT_ELEMENT(pprof, mappings, mapping);
	}
	return mapping.id;
}

/* Frame 0 stands for a missing stack. */
static uint64_t location_id(struct pprof *pprof, uint32_t frame_id)
{
	Pprof__Location location = PPROF__LOCATION__INIT;
	if (!id_assign(pprof, &pprof->locations, frame_id, &location.id))
		return location.id;
	const struct frame *frame = frame_id ? reader_frame(pprof->reader, frame_id) : NULL;
	Pprof__Line lines[INLINE_DEPTH_LIMIT], *pointers[INLINE_DEPTH_LIMIT];
	location.lines = pointers;
	location.n_lines = frame ? MIN(frame->name_count, INLINE_DEPTH_LIMIT) : 1;
	for (uint32_t i = 0; i < location.n_lines; i++) {
		pointers[i] = &lines[i];
		pprof__line__init(&lines[i]);
		lines[i].line = frame ? frame->names[i].line : 0;
		lines[i].function =
			!frame ? function_id(pprof, "[unknown]", "")
			       : function_id(pprof, reader_function(pprof->reader, frame, i),
					     reader_string(pprof->reader, frame->names[i].file));
	}
	if (frame) {
		location.mapping = mapping_id(pprof, frame);
		location.address = frame->offset;
	}
	PUT_ELEMENT(pprof, locations, location);
	return location.id;
}

static struct tracer_error *pprof_flush(struct pprof *pprof)
{
	if (pprof->out.failed || pprof->scratch.failed)
		return tracer_error_nomem();
	if (gzfwrite(pprof->out.data, 1, pprof->out.size, pprof->file) != pprof->out.size)
		return tracer_error_create(errno, "write the profile");
	pprof->out.size = 0;
	return NULL;
}

static struct tracer_error *sample_put(struct pprof *pprof, uint32_t stack, int64_t *values)
{
	pprof->path.count = 0;
	do {
		struct stack_node node =
			stack ? reader_stack(pprof->reader, stack) : (struct stack_node){ 0 };
		if (!vec_push(&pprof->path, location_id(pprof, node.frame)))
			return tracer_error_nomem();
		stack = node.callers;
	} while (stack);
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	sample.locations = pprof->path.items;
	sample.n_locations = pprof->path.count;
	sample.values = values;
	sample.n_values = pprof->value_count;
	PUT_ELEMENT(pprof, samples, sample);
	return pprof->out.size >= FLUSH_SIZE ? pprof_flush(pprof) : NULL;
}

/* Fills the values at `first` with each stack's count and weight. */
static struct tracer_error *samples_put(struct pprof *pprof, const struct weights *weights,
					size_t first)
{
	map_for_each(&weights->weights, entry) {
		int64_t values[MAX_VALUES] = { 0 };
		values[first] = (int64_t)map_find(&weights->counts, entry->key)->value;
		values[first + 1] = (int64_t)entry->value;
		TRY(sample_put(pprof, (uint32_t)entry->key, values));
	}
	return NULL;
}

static Pprof__ValueType type_put(struct pprof *pprof, const char *name, const char *unit)
{
	Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;
	type.type = string_index(pprof, name);
	type.unit = string_index(pprof, unit);
	PUT_ELEMENT(pprof, sample_types, type);
	pprof->value_count++;
	return type;
}

/* The names are those of Go's own profiles, which pprof's options know. */
static Pprof__ValueType types_put(struct pprof *pprof, enum measure_id measure, const char *event)
{
	static const char *const names[MEASURE_COUNT][3] = {
		[MEASURE_CPU] = { "samples", "cpu", "nanoseconds" },
		[MEASURE_WAITS] = { "contentions", "delay", "nanoseconds" },
		[MEASURE_HEAP] = { "alloc_objects", "alloc_space", "bytes" },
		[MEASURE_LIVE] = { "inuse_objects", "inuse_space", "bytes" },
	};
	type_put(pprof, names[measure][0], "count");
	if (event && *event && !sample_event_is_clock(event))
		return type_put(pprof, event, "count");
	return type_put(pprof, names[measure][1], names[measure][2]);
}

static struct tracer_error *profile_put(struct pprof *pprof, struct input *input)
{
	/* A heap profile has both of its measures, and pprof shows the last: the one asked for. */
	scoped_weights chosen = { 0 };
	scoped_weights other = { 0 };
	TRY(weights_read_chosen(input, &chosen));
	string_index(pprof, "");
	if (chosen.measure == MEASURE_HEAP || chosen.measure == MEASURE_LIVE) {
		TRY(weights_read(input,
				 chosen.measure == MEASURE_HEAP ? MEASURE_LIVE : MEASURE_HEAP,
				 &other));
		types_put(pprof, other.measure, NULL);
	}
	Pprof__ValueType period_type = types_put(pprof, chosen.measure, chosen.event);
	TRY(samples_put(pprof, &other, 0));
	TRY(samples_put(pprof, &chosen, pprof->value_count - 2));

	uint64_t offset = 0, from = reader_from_ns(input->reader);
	TRY(wall_clock_offset(input->reader, &offset));
	Pprof__Profile rest = PPROF__PROFILE__INIT;
	rest.time_ns = offset ? (int64_t)(from + offset) : 0;
	rest.duration_ns = (int64_t)(MAX(reader_to_ns(input->reader), from) - from);
	rest.period_type = &period_type;
	rest.period = chosen.event && chosen.count ? (int64_t)(chosen.total / chosen.count) : 1;
	message_put(&pprof->out, &rest.base);
	return pprof_flush(pprof);
}

static struct tracer_error *pprof_write(struct input *input, FILE *out)
{
	scoped_fd fd = dup(fileno(out));
	scoped(pprof_deinit) struct pprof pprof = { input->reader, gzdopen(fd, "wb") };
	if (!pprof.file)
		return tracer_error_create(errno, "start the profile");
	take_fd(fd);
	TRY(profile_put(&pprof, input));
	if (gzclose(take_ptr(pprof.file)) != Z_OK)
		return tracer_error_create(errno, "write the profile");
	return NULL;
}

static const struct exporter pprof_exporter = { "pprof", "a gzipped profile for pprof",
						measure_options, true, pprof_write };
REGISTER(exporters, pprof_exporter);
