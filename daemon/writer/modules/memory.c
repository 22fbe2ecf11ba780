/* Turns the samples of -e memory into accesses, with the names of their code and data. */
#include "arch/x86_64/previous_access.h"
#include "shared/pages.h"
#include "wire/memory_records.h"
#include "writer/modules/heap/heap.h"
#include "writer/modules/stacks.h"

#define KNOWN_LIMIT 200000

struct memory {
	struct pages pages;
	struct map places; /* Indexes into known, from 1, by a hash of the file and the offset. */
	VEC(struct previous) known;
};

static struct previous previous_get(struct memory *memory, struct writer *writer,
				    const struct process *process, uint64_t ip)
{
	struct previous previous = { .obstacle = MEMORY_NO_CODE };
	const struct mapping *mapping = process_mapping(process, ip);
	if (!mapping)
		return previous;
	const struct object *object = mapping->object;
	uint64_t identity;
	memcpy(&identity, object->build_id, sizeof(identity));
	identity ^= hash_number(object->device << 32 ^ object->generation) ^ object->inode;
	uint64_t key = hash_number(identity) + (ip - mapping->start + mapping->offset);
	const struct map_entry *found = map_find(&memory->places, key);
	if (found)
		return memory->known.items[found->value - 1];

	uint64_t start;
	struct bytes code;
	if (stacks_function(writer, process, ip, &start, &code))
		previous = previous_find(code, ip - start);
	if (memory->known.count == KNOWN_LIMIT) {
		map_deinit(&memory->places);
		memory->known.count = 0;
	}
	struct map_entry *entry = identity && vec_push(&memory->known, previous)
					  ? map_insert(&memory->places, key)
					  : NULL;
	if (entry)
		entry->value = memory->known.count;
	return previous;
}

static void access_emit(struct writer *writer, const struct record *record,
			const struct process *process, struct event_access access, uint64_t ip)
{
	struct tracer_event event;
	event_begin(&event, record, EVENT_access);
	event.access = access;
	event.access.stack =
		encoder_stack(writer_encoder(writer), 0, stacks_frame(writer, process, ip, 0));
	event.access.data = access.addr ? stacks_of_data(writer, process, access.addr) : 0;
	writer_emit(writer, &event);
}

static void on_timer_sample(struct writer *writer, void *state, const struct record *record)
{
	struct memory *memory = state;
	const struct memory_sample_record *sample = (const void *)record;
	const struct process *process = model_process(writer_model(writer), record->pid);
	if (!process)
		return;
	struct previous previous = previous_get(memory, writer, process, sample->ip);
	struct x86_access found[X86_ACCESS_LIMIT];
	struct x86_registers registers;
	uint64_t sp = sampled_registers(sample, &registers);
	uint32_t obstacle;
	size_t count = previous_accesses(&previous, &registers, found, &obstacle);
	if (!count) {
		struct event_access none = {
			.flags = MEMORY_BY_TIME | obstacle,
			.period = sample->period,
		};
		access_emit(writer, record, process, none, sample->ip);
	}
	for (size_t i = 0; i < count; i++) {
		const struct mapping *stack = process_mapping(process, sp);
		struct event_access access = {
			.flags = MEMORY_BY_TIME | (found[i].write ? MEMORY_WRITE : MEMORY_READ) |
				 (i ? MEMORY_SAME_SAMPLE : 0),
			.addr = found[i].address,
			.size = found[i].size,
			.period = sample->period,
		};
		if (stack && access.addr >= stack->start && access.addr < stack->end)
			access.flags |= MEMORY_STACK;
		pages_locate(&memory->pages, record->pid, &access);
		access_emit(writer, record, process, access, sample->ip - previous.distance);
	}
}

static void on_precise_sample(struct writer *writer, void *state, const struct record *record)
{
	const struct event_access *access = (const void *)(record + 1);
	const struct process *process = model_process(writer_model(writer), record->pid);
	if (process)
		access_emit(writer, record, process, *access, access->stack);
}

static bool on_exit_event(struct writer *writer, void *state, struct tracer_event *event)
{
	struct memory *memory = state;
	if (event->task && event->task->process->threads == 1)
		pages_forget(&memory->pages, event->pid);
	return true;
}

static struct tracer_error *memory_init(struct writer *writer, void *state, bool *active)
{
	*active = recording_wants(writer_recording(writer), "memory");
	if (!*active)
		return NULL;
	writer_handle(writer, RAW_MEMORY_SAMPLE, on_timer_sample, state);
	writer_handle(writer, EVENT_access, on_precise_sample, state);
	writer_observe(writer, KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_drop), on_exit_event, state);
	return NULL;
}

static void memory_poll(struct writer *writer, void *state)
{
	struct memory *memory = state;
	pages_receive(&memory->pages, writer_channel(writer, PAGES_CHANNEL));
}

static void memory_deinit(struct writer *writer, void *state)
{
	struct memory *memory = state;
	pages_deinit(&memory->pages);
	map_deinit(&memory->places);
	vec_deinit(&memory->known);
}

static const struct module_ops memory_module = {
	.name = "memory",
	.state_size = sizeof(struct memory),
	.init = memory_init,
	.poll = memory_poll,
	.deinit = memory_deinit,
};
REGISTER(modules, memory_module);
