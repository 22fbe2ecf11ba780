/* One runtime in one process: its life, and what its hooks may ask. */
#include <stdarg.h>

#include "base/shortage.h"
#include "runtimes/host.h"

/* No page is smaller, so a read that stays within this cannot fail halfway. */
#define STRING_STEP 256
#define STACK_COMPARED 2048

struct runtime_process *runtime_process_create(const struct runtime_process *settings)
{
	scoped_fd memory = settings->memory_fd;
	scoped_free void *state = shortage_if_null(calloc(1, settings->ops->state_size + 1));
	struct runtime_process *process = state ? shortage_if_null(malloc(sizeof(*process))) : NULL;
	if (!process)
		return NULL;
	*process = (struct runtime_process){
		.ops = settings->ops,
		.host = settings->host,
		.object = object_get(settings->object),
		.bias = settings->bias,
		.pid = settings->pid,
		.memory_fd = take_fd(memory),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.status = RUNTIME_NOT_YET,
		.state = take_ptr(state),
	};
	return process;
}

static void process_detach(struct runtime_process *process)
{
	if (process->has_state && process->ops->detach)
		process->ops->detach(process, process->state);
	process->has_state = false;
}

void runtime_process_destroy(struct runtime_process *process)
{
	if (!process)
		return;
	process_detach(process);
	close_if_open(&process->memory_fd);
	object_put(process->object);
	free(process->state);
	free(process);
}

void runtime_process_attach(struct runtime_process *process, struct runtime_process *parent)
{
	if (process->status != RUNTIME_NOT_YET)
		return;
	if (parent && parent->status == RUNTIME_ATTACHED && process->ops->inherit) {
		runtime_lock(parent);
		process->ops->inherit(process, process->state, parent->state);
		runtime_unlock(parent);
	}
	runtime_lock(process);
	process->has_state = true;
	process->status = process->ops->attach(process, process->state);
	runtime_unlock(process);
}

void runtime_process_show(struct runtime_process *process, const struct mapping *mapping)
{
	if (process->ops->mapped && process->status == RUNTIME_ATTACHED)
		process->ops->mapped(process, process->state, mapping);
}

void runtime_process_forget(struct runtime_process *process)
{
	if (process->status == RUNTIME_REFUSED)
		return;
	if (process->ops->forget) {
		process->ops->forget(process, process->state);
		return;
	}
	process_detach(process);
	memset(process->state, 0, process->ops->state_size);
	process->status = RUNTIME_NOT_YET;
}

uint32_t runtime_pid(const struct runtime_process *process)
{
	return process->pid;
}

const char *runtime_path(const struct runtime_process *process)
{
	return process->object->path;
}

bool runtime_read(struct runtime_process *process, uint64_t address, void *ret, size_t size)
{
	if (process->deadline_ns && now_ns() > process->deadline_ns)
		return false;
	return address <= INT64_MAX &&
	       pread(process->memory_fd, ret, size, (off_t)address) == (ssize_t)size;
}

bool runtime_read_string(struct runtime_process *process, uint64_t address, char *ret, size_t size)
{
	size_t done = 0;
	for (bool ended = false; !ended && done + 1 < size;) {
		size_t step = MIN(STRING_STEP - (address + done) % STRING_STEP, size - 1 - done);
		if (!runtime_read(process, address + done, ret + done, step))
			return false;
		ended = memchr(ret + done, 0, step);
		done += step;
	}
	ret[done] = 0;
	return true;
}

bool runtime_stack_remains(struct runtime_process *process, const struct stack_snapshot *snapshot,
			   uint64_t size)
{
	unsigned char now[STACK_COMPARED];
	size_t left = MIN(size, sizeof(now));
	for (size_t i = 0; i < snapshot->piece_count && left; i++) {
		const struct stack_piece *piece = &snapshot->pieces[i];
		size_t step = MIN(left, piece->bytes.size);
		if (!runtime_read(process, piece->address, now, step) ||
		    memcmp(now, piece->bytes.data, step) != 0)
			return false;
		left -= step;
	}
	return true;
}

void runtime_paused(struct runtime_process *process, const char *collector, uint64_t count,
		    uint64_t duration_ns)
{
	struct runtime_pause *pause = &process->host->pause;
	*pause = (struct runtime_pause){ process->ops->id, "", count, duration_ns };
	snprintf(pause->collector, sizeof(pause->collector), "%s", collector);
}

bool runtime_switch_go_sampling(struct runtime_process *process, uint64_t address, bool on)
{
	return process->host->switch_go_sampling(process, address, on);
}

uint32_t runtime_find_thread(struct runtime_process *process, uint32_t inner_tid)
{
	return process->host->find_thread ? process->host->find_thread(process, inner_tid) : 0;
}

int runtime_open(struct runtime_process *process, const struct object *object)
{
	return process->host->open(process->host, object);
}

void runtime_name_late(struct runtime_process *process, struct bytes names)
{
	process->host->name_late(process, names);
}

void runtime_warn(struct runtime_process *process, const char *fmt, ...)
{
	char text[1024];
	va_list ap;
	va_start(ap, fmt);
	vsnprintf(text, sizeof(text), fmt, ap);
	va_end(ap);
	process->host->warn(process->host, text);
}

struct runtime_function *runtime_function(struct runtime_process *process, struct bytes name,
					  struct bytes file)
{
	return (struct runtime_function *)function_table_add(&process->host->functions, name, file);
}

struct relocation {
	uint64_t bias;
	void (*fn)(void *arg, const struct runtime_symbol *symbol);
	void *arg;
};

static void symbol_relocate(void *arg, const char *name, uint64_t address, uint64_t size)
{
	const struct relocation *relocation = arg;
	relocation->fn(relocation->arg,
		       &(struct runtime_symbol){ name, address + relocation->bias, size });
}

void runtime_symbols(struct runtime_process *process, const char *glob,
		     void (*fn)(void *arg, const struct runtime_symbol *symbol), void *arg)
{
	process->host->symbols(process, glob, symbol_relocate,
			       &(struct relocation){ process->bias, fn, arg });
}

static void symbol_keep(void *arg, const struct runtime_symbol *symbol)
{
	*(struct runtime_symbol *)arg = *symbol;
}

uint64_t runtime_symbol(struct runtime_process *process, const char *name, uint64_t *size)
{
	struct runtime_symbol found = { 0 };
	runtime_symbols(process, name, symbol_keep, &found);
	if (size)
		*size = found.size;
	return found.address;
}

bool runtime_read_file(struct runtime_process *process, uint64_t address, void *ret, size_t size)
{
	return process->host->read_file(process, address - process->bias, ret, size);
}

void runtime_set_plan(struct runtime_process *process, const void *plan, size_t size)
{
	struct runtime_plan whole = { .runtime = process->ops->id };
	memcpy(whole.data, plan, MIN(size, sizeof(whole.data)));
	process->host->set_plan(process, &whole);
}
