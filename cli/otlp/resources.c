#include "otlp/resources.h"

#include "base/map_owned.h"
#include "control/option.h"
#include "exports/message.h"
#include "otlp/environment.h"
#include "query/digest.h"
#include "query/walk.h"
#include "text/safe.h"

struct known_process {
	char comm[COMM_SIZE];		       /* Its main thread's, when last seen. */
	uint32_t container_name, container_id; /* Strings. */
	uint32_t id;			       /* Under that name; 0 until it is asked for. */
};

char *valid_text(struct buf *scratch, const char *text)
{
	scratch->size = 0;
	text_put_utf8(scratch, bytes_of_string(text));
	return (char *)text_string(scratch);
}

struct tracer_error *resources_read_environment(json_t *object)
{
	TRY(environment_read_pairs("OTEL_RESOURCE_ATTRIBUTES", object));
	const char *service = getenv("OTEL_SERVICE_NAME") ?: "";
	if (*service && json_object_set_new(object, "service.name", json_string(service)))
		return tracer_error_create(-EINVAL, "OTEL_SERVICE_NAME is not UTF-8");
	return NULL;
}

static struct tracer_error *process_note(void *arg, const struct tracer_event *event)
{
	struct resources *resources = arg;
	if (!event->pid)
		return NULL;
	struct known_process *process =
		map_get_zeroed(&resources->processes, event->pid, sizeof(*process));
	if (!process)
		return tracer_error_nomem();
	if (event->kind == EVENT_container) {
		process->container_name = (uint32_t)event->container.name;
		process->container_id = (uint32_t)event->container.id;
	} else if (event->task && (event->tid == event->pid || !*process->comm)) {
		memcpy(process->comm, event->task->comm, COMM_SIZE);
	}
	return NULL;
}

struct tracer_error *resources_read(struct resources *resources, struct tracer_reader *reader)
{
	resources->reader = reader;
	if (!(resources->given = json_object()))
		return tracer_error_nomem();
	TRY(resources_read_environment(resources->given));
	TRY(wall_clock_offset(reader, &resources->clock_offset));
	uint64_t hash = hash_number(reader_from_ns(reader) + resources->clock_offset);
	for (const char *c = tracer_reader_info(reader, "host") ?: ""; *c; c++)
		hash = hash_number(hash + (unsigned char)*c);
	resources->identity = hash;
	reader_keep_only(reader, KEEP_IDS);
	TRY(events_for_each_unfiltered(reader, MODEL_TASK_KINDS | KIND_BIT(EVENT_container),
				       process_note, resources));
	return reader_rewind(reader);
}

void resources_deinit(struct resources *resources)
{
	json_decref(resources->given);
	map_free_all(&resources->processes);
	intern_deinit(&resources->packed);
}

static void attribute_put(struct buf *out, const char *key, Otlp__Value value)
{
	Otlp__Attribute attribute = OTLP__ATTRIBUTE__INIT, *pointer = &attribute;
	attribute.key = (char *)key;
	attribute.value = &value;
	Otlp__Resource piece = OTLP__RESOURCE__INIT;
	message_set_one(piece, attributes, &pointer);
	message_put(out, &piece.base);
}

static uint32_t resource_pack(struct resources *resources, uint32_t pid,
			      const struct known_process *process)
{
	const struct tracer_reader *reader = resources->reader;
	const char *const texts[][2] = {
		{ "service.name", *process->comm ? process->comm : "unknown_service" },
		{ "host.name", tracer_reader_info(reader, "host") ?: "" },
		{ "process.executable.name", process->comm },
		{ "container.name", reader_string(reader, process->container_name) },
		{ "container.id", reader_string(reader, process->container_id) },
	};
	scoped(buf_deinit) struct buf packed = { 0 };
	scoped(buf_deinit) struct buf scratch = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (*texts[i][1] && !option_given(resources->given, texts[i][0]))
			attribute_put(&packed, texts[i][0],
				      value_of_text(valid_text(&scratch, texts[i][1])));
	if (pid && !option_given(resources->given, "process.pid"))
		attribute_put(&packed, "process.pid", value_of_number(pid));
	const char *key;
	json_t *value;
	json_object_foreach(resources->given, key, value)
		attribute_put(&packed, key, value_of_text((char *)json_string_value(value)));
	if (packed.failed || scratch.failed)
		return 0;
	return intern_add(&resources->packed, packed.data, packed.size);
}

uint32_t resource_id(struct resources *resources, uint32_t pid)
{
	struct known_process *process =
		map_get_zeroed(&resources->processes, pid, sizeof(*process));
	if (!process)
		return 0;
	const struct task *main_thread = model_task(reader_model(resources->reader), pid);
	if (main_thread && strcmp(process->comm, main_thread->comm) != 0) {
		memcpy(process->comm, main_thread->comm, COMM_SIZE);
		process->id = 0;
	}
	return process->id = process->id ?: resource_pack(resources, pid, process);
}

void resource_put(struct buf *out, const struct resources *resources, uint32_t id,
		  ProtobufCBinaryData *items, size_t count)
{
	Otlp__Scope scope = OTLP__SCOPE__INIT;
	scope.name = "tracer";
	scope.version = TRACER_VERSION;
	Otlp__ScopeItems scoped_items = OTLP__SCOPE_ITEMS__INIT;
	scoped_items.scope = &scope;
	scoped_items.items = items;
	scoped_items.n_items = count;
	struct bytes packed = intern_get(&resources->packed, id);
	Otlp__ResourceItems resource = OTLP__RESOURCE_ITEMS__INIT, *pointer = &resource;
	resource.resource = (ProtobufCBinaryData){ packed.size, (uint8_t *)packed.data };
	resource.items = &scoped_items;
	Otlp__Request request = OTLP__REQUEST__INIT;
	message_set_one(request, resources, &pointer);
	message_put(out, &request.base);
}
