#include "otlp/profiles.h"

#include "exports/message.h"
#include "exports/thread_weights.h"
#include "otlp/tables.h"

struct sample {
	struct sample_key {
		uint32_t resource;
		int32_t thread_name, stack; /* Indexes in the tables; 0 for no thread. */
	} key;
	int64_t weight;
};

struct profiles {
	struct resources resources;
	struct tables tables;
	struct intern sample_ids;
	VEC(struct sample) samples;
	/* Samples come in runs of one thread, so its name's attribute is kept. */
	char last_comm[COMM_SIZE];
	int32_t last_thread_name;
};

static void profiles_deinit(struct profiles *profiles)
{
	resources_deinit(&profiles->resources);
	tables_deinit(&profiles->tables);
	intern_deinit(&profiles->sample_ids);
	vec_deinit(&profiles->samples);
}

static int32_t thread_name_index(struct profiles *profiles, const char *comm)
{
	if (!*comm)
		return 0;
	if (strcmp(comm, profiles->last_comm) != 0) {
		memcpy(profiles->last_comm, comm, COMM_SIZE);
		profiles->last_thread_name =
			tables_text_attribute(&profiles->tables, "thread.name", comm);
	}
	return profiles->last_thread_name;
}

static struct tracer_error *part_add(void *arg, const struct thread_weight *part)
{
	struct profiles *profiles = arg;
	struct sample_key key = {
		.resource = resource_id(&profiles->resources, part->pid),
	};
	key.thread_name = part->task ? thread_name_index(profiles, part->task->comm) : 0;
	key.stack = tables_stack(&profiles->tables, part->stack);
	uint32_t id = intern_add(&profiles->sample_ids, &key, sizeof(key));
	if (!key.resource || !id || !vec_ensure(&profiles->samples, id))
		return tracer_error_nomem();
	struct sample *sample = &profiles->samples.items[id - 1];
	sample->key = key;
	sample->weight = (int64_t)((uint64_t)sample->weight + part->weight);
	return NULL;
}

static int sample_compare(const void *left, const void *right)
{
	const struct sample_key *a = left, *b = right;
	return COMPARE(a->resource, b->resource)   ?:
	       COMPARE(a->thread_name, b->thread_name) ?:
							 COMPARE(a->stack, b->stack);
}

static void sample_put(struct buf *out, struct sample *sample)
{
	Otlp__Sample message = OTLP__SAMPLE__INIT, *pointer = &message;
	message.stack = sample->key.stack;
	if (sample->key.thread_name)
		message_set_one(message, attributes, &sample->key.thread_name);
	message_set_one(message, values, &sample->weight);
	Otlp__Profile piece = OTLP__PROFILE__INIT;
	message_set_one(piece, samples, &pointer);
	message_put(out, &piece.base);
}

/* What a profile says besides its samples. */
static void heading_put(struct buf *out, struct profiles *profiles, const struct weights *weights,
			uint32_t resource)
{
	static const char *const types[MEASURE_COUNT] = {
		[MEASURE_CPU] = "cpu",
		[MEASURE_WAITS] = "off_cpu",
		[MEASURE_HEAP] = "alloc_space",
		[MEASURE_LIVE] = "inuse_space",
	};
	const struct resources *resources = &profiles->resources;
	const char *unit = weights_unit(weights);
	Otlp__ValueType type = OTLP__VALUE_TYPE__INIT;
	type.type =
		tables_string(&profiles->tables, unit ? types[weights->measure] : weights->event);
	type.unit = tables_string(&profiles->tables, unit ?: "count");

	uint64_t from = reader_from_ns(resources->reader);
	uint64_t id[] = { resources->identity,
			  hash_number((uint64_t)resource * MEASURE_COUNT + weights->measure) ^
				  hash_number(weights->total) };
	Otlp__Profile profile = OTLP__PROFILE__INIT;
	profile.sample_type = profile.period_type = &type;
	profile.period = weights->event ? (int64_t)(weights->total / weights->count) : 1;
	profile.time_ns = from + resources->clock_offset;
	/* The range includes its last nanosecond, and OTLP's does not. */
	profile.duration_ns = reader_to_ns(resources->reader) - from + 1;
	profile.id = (ProtobufCBinaryData){ sizeof(id), (uint8_t *)id };
	message_put(out, &profile.base);
}

struct tracer_error *otlp_put_profiles(struct input *input, const struct weights *weights,
				       struct buf *out)
{
	scoped(profiles_deinit) struct profiles profiles = { 0 };
	tables_init(&profiles.tables, input->reader);
	TRY(resources_read(&profiles.resources, input->reader));
	TRY(thread_weights_for_each(input, weights, part_add, &profiles));
	vec_sort(&profiles.samples, sample_compare);

	scoped(buf_deinit) struct buf profile = { 0 };
	struct sample *samples = profiles.samples.items;
	for (size_t i = 0; i < profiles.samples.count; profile.size = 0) {
		uint32_t resource = samples[i].key.resource;
		heading_put(&profile, &profiles, weights, resource);
		for (; i < profiles.samples.count && samples[i].key.resource == resource; i++)
			sample_put(&profile, &samples[i]);
		resource_put(out, &profiles.resources, resource,
			     &(ProtobufCBinaryData){ profile.size, profile.data }, 1);
	}
	tables_put(&profiles.tables, out);
	return out->failed || profile.failed ? tracer_error_nomem() : NULL;
}
