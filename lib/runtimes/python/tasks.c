/* Lists asyncio's tasks. A task's stack is its coroutine, what that awaits, and so on. */
#include "base/util.h"
#include "runtimes/python/lines.h"
#include "runtimes/python/objects.h"

#define AWAIT_DEPTH_LIMIT 256
#define LIST_LIMIT (1 << 21) /* Interpreters, threads and tasks, all together. */
#define TASK_WORDS 32	     /* A task of the C module is smaller than this. */
#define WORDS_BEFORE_NODE 4  /* Its coroutine is within so many of its place in the list. */

enum kind {
	KIND_OTHER = 1,
	KIND_COROUTINE,
	KIND_GENERATOR,
	KIND_WRAPPER, /* Its first field is a coroutine or a generator. */
};

static const struct {
	const char *type;
	enum kind kind;
} kinds[] = {
	{ "coroutine", KIND_COROUTINE },	   { "generator", KIND_GENERATOR },
	{ "async_generator", KIND_GENERATOR },	   { "coroutine_wrapper", KIND_WRAPPER },
	{ "async_generator_asend", KIND_WRAPPER }, { "async_generator_athrow", KIND_WRAPPER },
};

struct listing {
	struct python_objects objects;
	struct runtime_tasks *tasks;
	struct dict_bookmark *asyncio;
	struct chain_codes codes; /* By address, which is enough for a moment. */
	struct map kinds;	  /* By type. */
	struct map seen;	  /* The nodes of lists, which may have changed into loops. */
};

static enum kind kind_of(struct listing *listing, uint64_t object)
{
	uint64_t type = object % 8 ? 0 : python_type(&listing->objects, object);
	struct map_entry *entry = type ? map_insert(&listing->kinds, type) : NULL;
	if (!entry || entry->value)
		return entry ? entry->value : KIND_OTHER;
	char name[32];
	uint64_t text = python_word(&listing->objects, type + listing->objects.layout->type_name);
	entry->value = KIND_OTHER;
	if (runtime_read_string(listing->objects.memory.process, text, name, sizeof(name)))
		for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
			if (!strcmp(name, kinds[i].type))
				entry->value = kinds[i].kind;
	return entry->value;
}

/* 0 once it has finished. */
static uint64_t frame_of(const struct python_objects *objects, uint64_t generator)
{
	const struct python_layout *layout = objects->layout;
	if (layout->minor < 11)
		return python_word(objects, generator + layout->generator_frame);
	int8_t state = (int8_t)python_word(objects, generator + layout->generator_state);
	return state > layout->state_executing ? 0 : generator + layout->generator_frame;
}

static bool is_running(const struct python_objects *objects, uint64_t generator, uint64_t frame)
{
	const struct python_layout *layout = objects->layout;
	if (layout->minor < 11) /* Only then is it linked to a caller. */
		return python_word(objects, frame + layout->frame_previous);
	return (int8_t)python_word(objects, generator + layout->generator_state) ==
	       layout->state_executing;
}

/* What a suspended frame awaits is on top of its stack of values; from 3.15, under an index. */
static uint64_t awaited_by(const struct python_objects *objects, uint64_t frame)
{
	const struct python_layout *layout = objects->layout;
	uint64_t top = python_word(objects, frame + layout->frame_top);
	uint64_t values = frame + layout->frame_values;
	if (layout->minor < 11)
		values = python_word(objects, values);
	if (layout->minor >= 10 && layout->minor <= 13)
		top = values + 8 * (uint64_t)(uint32_t)top;
	top -= layout->minor >= 15 ? 16 : 8;
	return top < values ? 0 : python_word(objects, top) & ~(uint64_t)1;
}

static bool name_frame(struct listing *listing, uint64_t frame, struct chain_frame *ret)
{
	const struct python_objects *objects = &listing->objects;
	const struct python_layout *layout = objects->layout;
	uint64_t address = python_word(objects, frame + layout->frame_code) & ~(uint64_t)3;
	const struct chain_code *code =
		chain_codes_get(&listing->codes, objects->memory.process, address, address);
	uint64_t position = python_word(objects, frame + layout->frame_position);
	if (layout->minor < 11)
		position = (uint32_t)(position + python_offset_bias(layout->minor));
	if (layout->code_copies) {
		uint64_t index = chain_read_u32(&objects->memory, frame + layout->frame_copy_index);
		uint64_t copies = python_word(objects, address + layout->code_copies);
		position -= python_word(objects, copies + layout->copies_entries + 8 * index);
	}
	if (!code || position - code->base >= code->size)
		return false;
	*ret = (struct chain_frame){ code->function, chain_code_line(code, position - code->base) };
	return true;
}

static void add_coroutine(struct listing *listing, uint64_t object)
{
	const struct python_objects *objects = &listing->objects;
	struct chain_frame frames[AWAIT_DEPTH_LIMIT];
	size_t count = 0;
	bool running = false, cut = false;
	for (enum kind kind; !running && (kind = kind_of(listing, object)) != KIND_OTHER;) {
		if (kind == KIND_WRAPPER)
			object = python_word(objects, object + objects->layout->object_size);
		uint64_t frame = frame_of(objects, object);
		if (!frame)
			break;
		cut = count == AWAIT_DEPTH_LIMIT || !name_frame(listing, frame, &frames[count]);
		if (cut)
			break;
		count++;
		running = is_running(objects, object, frame);
		object = awaited_by(objects, frame);
	}
	if (!count && !cut)
		return;
	struct runtime_stack *stack =
		runtime_task_begin(listing->tasks, running ? "running" : "pending");
	if (cut)
		runtime_stack_cut(stack, CUT_RUNTIME);
	while (count--)
		runtime_stack_add(stack, frames[count].function, frames[count].line, 0);
}

static bool is_coroutine(struct listing *listing, uint64_t object)
{
	return object && kind_of(listing, object) != KIND_OTHER;
}

/* No header has the C module's task, so its coroutine is found by its type. */
static void add_task(void *arg, uint64_t task)
{
	struct listing *listing = arg;
	const struct python_objects *objects = &listing->objects;
	const struct python_layout *layout = objects->layout;
	uint64_t size = python_word(objects, python_type(objects, task) + layout->type_basic_size);
	uint64_t words[TASK_WORDS];
	size_t count = MIN(size / 8, TASK_WORDS);
	if (!chain_read(&objects->memory, task, words, count * 8))
		return;
	while (count-- > (size_t)layout->object_size / 8)
		if (is_coroutine(listing, words[count]))
			return add_coroutine(listing, words[count]);
	add_coroutine(listing, python_attribute(objects, task, "_coro"));
}

static bool is_new(struct listing *listing, uint64_t node)
{
	struct map_entry *entry =
		node && listing->seen.count < LIST_LIMIT ? map_insert(&listing->seen, node) : NULL;
	return entry && !entry->value++;
}

/* From 3.14 each thread has a circular list of the C module's tasks. */
static void add_tasks_of_thread(struct listing *listing, uint64_t thread)
{
	const struct python_objects *objects = &listing->objects;
	uint64_t node = thread + objects->layout->thread_size + objects->layout->thread_tasks;
	uint64_t head = node;
	for (uint64_t next; (next = python_word(objects, node)) != head; node = next) {
		if (!is_new(listing, next))
			return;
		for (uint64_t i = 1; i <= WORDS_BEFORE_NODE; i++) {
			uint64_t field = python_word(objects, next - 8 * i);
			if (is_coroutine(listing, field)) {
				add_coroutine(listing, field);
				break;
			}
		}
	}
}

static void add_tasks_of_interpreter(struct listing *listing, uint64_t interpreter)
{
	const struct python_objects *objects = &listing->objects;
	const struct python_layout *layout = objects->layout;
	uint64_t modules = python_word(objects, interpreter + layout->interpreter_modules);
	uint64_t module = python_dict_search(objects, modules, "asyncio.tasks", listing->asyncio);
	if (!module)
		return;
	uint64_t set = python_dict_get(objects, python_word(objects, module + layout->module_dict),
				       layout->minor >= 12 ? "_scheduled_tasks" : "_all_tasks");
	python_weak_set_each(objects, set, add_task, listing);
	if (layout->minor < 14)
		return;
	for (uint64_t thread = python_word(objects, interpreter + layout->interpreter_threads);
	     is_new(listing, thread); thread = python_word(objects, thread + layout->thread_next))
		add_tasks_of_thread(listing, thread);
}

void python_list_tasks(struct runtime_process *process, void *state, struct runtime_tasks *tasks)
{
	struct python *python = state;
	const struct python_layout *layout = &python->layout;
	struct listing listing = { .objects = { layout, { .process = process } },
				   .tasks = tasks,
				   .asyncio = &python->asyncio,
				   .codes = { .describe = python_describe, .language = layout } };
	uint64_t link = python->runtime + layout->runtime_interpreters;
	for (uint64_t interpreter;
	     layout->interpreter_modules &&
	     is_new(&listing, interpreter = python_word(&listing.objects, link));
	     link = interpreter + layout->interpreter_next)
		add_tasks_of_interpreter(&listing, interpreter);
	chain_codes_deinit(&listing.codes);
	map_deinit(&listing.kinds);
	map_deinit(&listing.seen);
}
