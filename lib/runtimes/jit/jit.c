/* Generated code of a runtime that we do not know, named by the files that it writes for perf. */
#include "base/map_owned.h"
#include "runtimes/jit/code_list.h"
#include "runtimes/runtime.h"
#include "symbols/demangle.h"

#define REOPEN_NS (50 * MSEC)
#define NAMELESS_LIMIT 65536

struct span {
	uint64_t first, last;
};

struct jit {
	struct object *map_object, *dump_object;
	struct code_file map, dump;
	uint64_t open_time;
	int open_error;
	struct code_list list;
	struct map nameless; /* A struct span for each address that frames have had. */
	struct buf scratch;
};

static enum runtime_attach jit_attach(struct runtime_process *process, void *state)
{
	struct jit *jit = state;
	jit->map.fd = jit->dump.fd = -1;
	jit->map_object = perf_map_object(runtime_pid(process));
	return jit->map_object ? RUNTIME_ATTACHED : RUNTIME_REFUSED;
}

static void jit_mapped(struct runtime_process *process, void *state, const struct mapping *mapping)
{
	struct jit *jit = state;
	if (jit->dump_object || !path_is_jitdump(mapping->object->path))
		return;
	jit->dump_object = object_get(mapping->object);
	jit->open_time = 0; /* An earlier look in vain must not put off the next. */
}

/* A jitdump has all that the same program's perf map has, and times. */
static void jit_poll(struct runtime_process *process, void *state)
{
	struct jit *jit = state;
	if (jit->dump.fd >= 0)
		jitdump_read(&jit->dump, &jit->list);
	else if (jit->map.fd >= 0)
		perf_map_read(&jit->map, &jit->list);
}

static void catch_up(struct runtime_process *process, struct jit *jit, uint64_t time)
{
	bool awaits = jit->dump.fd < 0 && (jit->dump_object || jit->map.fd < 0);
	if (awaits && time > jit->open_time + REOPEN_NS) {
		jit->open_time = now_ns();
		if (jit->dump_object)
			jit->dump.fd = runtime_open(process, jit->dump_object);
		if (jit->dump.fd < 0 && jit->map.fd < 0) {
			jit->map.fd = runtime_open(process, jit->map_object);
			jit->open_error = -MIN(jit->map.fd, 0);
		}
	}
	if (time > MAX(jit->map.read_time, jit->dump.read_time))
		jit_poll(process, jit);
}

static const char *text_of(const struct jit *jit, uint32_t offset)
{
	return (const char *)jit->list.texts.data + offset;
}

static struct bytes name_of(struct jit *jit, const struct jit_code *code)
{
	return bytes_of_string(demangle(text_of(jit, code->name), &jit->scratch));
}

static const struct jit_line *line_at(const struct jit *jit, const struct jit_code *code,
				      uint64_t address)
{
	for (uint32_t i = code->line_count; i--;) {
		const struct jit_line *line = &jit->list.lines.items[code->first_line + i];
		if (!i || line->offset <= address - code->start)
			return line;
	}
	return NULL;
}

static void nameless_note(struct jit *jit, uint64_t address, uint64_t time)
{
	struct span *span = jit->nameless.count < NAMELESS_LIMIT
				    ? map_get_zeroed(&jit->nameless, address, sizeof(*span))
				    : map_get(&jit->nameless, address);
	if (span)
		*span = (struct span){ MIN(span->first ?: time, time), MAX(span->last, time) };
}

static enum runtime_step jit_step(struct runtime_process *process, void *state,
				  const struct runtime_capture *capture, struct native_frame *frame,
				  struct runtime_stack *stack)
{
	struct jit *jit = state;
	uint64_t address = frame->ip - !frame->interrupted;
	if (!runtime_stack_is_generated(stack))
		return RUNTIME_STEP_NATIVE;
	jit->map.first_use = MIN(jit->map.first_use ?: capture->time, capture->time);
	catch_up(process, jit, capture->time);
	const struct jit_code *code = code_list_find(&jit->list, address, capture->time);
	if (!code && !code_list_find(&jit->list, address, UINT64_MAX)) {
		nameless_note(jit, address, capture->time);
		return RUNTIME_STEP_NATIVE;
	}
	/* If it could be either of two, its address must not be left for anyone to name later. */
	struct bytes name = code ? name_of(jit, code) : bytes_of_string("[unknown]");
	const struct jit_line *line = code ? line_at(jit, code, address) : NULL;
	const char *file = line ? text_of(jit, line->file) : jit->map_object->path;
	runtime_stack_add(stack, runtime_function(process, name, bytes_of_string(file)),
			  line ? line->line : 0, 0);
	return RUNTIME_STEP_NAMED;
}

static void nameless_settle(struct runtime_process *process, struct jit *jit)
{
	scoped(buf_deinit) struct buf names = { 0 };
	catch_up(process, jit, INT64_MAX);
	map_for_each(&jit->nameless, entry) {
		const struct span *span = entry->pointer;
		const struct jit_code *code = code_list_find(&jit->list, entry->key, span->first);
		if (code && code == code_list_find(&jit->list, entry->key, span->last)) {
			buf_put_varint(&names, entry->key);
			buf_put_sized(&names, name_of(jit, code));
		}
	}
	runtime_name_late(process, buf_bytes(&names));
	if (jit->dump.fd >= 0 || jit->map.fd >= 0)
		return;
	struct tracer_error *err = finder_error(-jit->open_error);
	if (jit->open_error == ENOENT)
		runtime_warn(process,
			     "no names for some generated code: its program writes neither "
			     "/tmp/perf-PID.map nor a jitdump; most JIT compilers have an option "
			     "for one");
	else
		runtime_warn(process, "no names for %s: %s", jit->map_object->path,
			     tracer_error_message(err));
	tracer_error_destroy(err);
}

static void jit_detach(struct runtime_process *process, void *state)
{
	struct jit *jit = state;
	if (jit->nameless.count)
		nameless_settle(process, jit);
	close_if_open(&jit->map.fd);
	close_if_open(&jit->dump.fd);
	object_put(jit->map_object);
	object_put(jit->dump_object);
	code_list_deinit(&jit->list);
	map_free_all(&jit->nameless);
	buf_deinit(&jit->scratch);
}

static void jit_forget(struct runtime_process *process, void *state)
{
}

static const struct runtime_ops jit_runtime = {
	.id = RUNTIME_NATIVE,
	.state_size = sizeof(struct jit),
	.attach = jit_attach,
	.detach = jit_detach,
	.forget = jit_forget,
	.mapped = jit_mapped,
	.poll = jit_poll,
	.step = jit_step,
};
REGISTER(runtimes, jit_runtime);
