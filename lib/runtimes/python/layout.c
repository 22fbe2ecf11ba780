#include "runtimes/python/layout.h"

#include <pthread.h>

#include "base/util.h"

#define PUBLISHED_WORDS 256
#define OFFSET_LIMIT (1 << 24)
#define FIRST_WITH_TABLE 13
#define INCREMENTAL_GC_FIRST 0x030e0000 /* 3.14.0 */
#define INCREMENTAL_GC_END 0x030e0500
#define INCREMENTAL_GC_GENERATIONS 24 /* Where its struct _gc_runtime_state has `young`. */

/* As PY_VERSION_HEX. Before 3.11 no symbol has it, but each version brought new functions. */
static uint64_t version_of(struct runtime_process *process)
{
	uint64_t address = runtime_symbol(process, "Py_Version", NULL), version = 0;
	if (address)
		return runtime_read_file(process, address, &version, sizeof(version)) ? version : 0;
	if (runtime_symbol(process, "PyIter_Send", NULL))
		return 0x030a0000;
	return runtime_symbol(process, "PyCMethod_New", NULL) ? 0x03090000 : 0;
}

static bool apply_published(struct runtime_process *process, uint64_t runtime, uint64_t version,
			    struct python_layout *layout)
{
	uint64_t table[PUBLISHED_WORDS];
	if (!runtime_read_file(process, runtime, table, sizeof(table)) ||
	    memcmp(table, "xdebugpy", 8) != 0)
		return false;
#define PUBLISHED(name) table[layout->published.name / 8]
#define CONFIRM(name) right &= PUBLISHED(name) == (uint64_t)layout->name;
#define TAKE(name)                               \
	right &= PUBLISHED(name) < OFFSET_LIMIT; \
	layout->name = (int32_t)PUBLISHED(name);
	bool right = PUBLISHED(version) == version;
	PYTHON_CONFIRMED(CONFIRM)
	PYTHON_PUBLISHED(TAKE)
	return right;
}

bool python_layout_find(struct runtime_process *process, uint64_t runtime,
			struct python_layout *ret)
{
	uint64_t version = version_of(process), type_size = 0;
	/* Its size tells apart the builds that have another header on every object. */
	runtime_symbol(process, "PyCode_Type", &type_size);
	for (const struct python_layout *known = python_layouts; known->minor; known++) {
		struct python_layout layout = *known;
		if (version >> 16 != 0x300U + layout.minor ||
		    type_size != (uint64_t)layout.type_size)
			continue;
		if (layout.minor >= FIRST_WITH_TABLE &&
		    !apply_published(process, runtime, version, &layout))
			continue;
		/* Both lie behind mutexes, which may have another size here. */
		if (layout.mutex_size != sizeof(pthread_mutex_t) && layout.minor < FIRST_WITH_TABLE)
			layout.gil_size = layout.interpreter_modules = 0;
		if (layout.gc_collecting != known->gc_collecting)
			layout.gc_youngest = 0;
		if (version >= INCREMENTAL_GC_FIRST && version < INCREMENTAL_GC_END)
			layout.gc_generations = INCREMENTAL_GC_GENERATIONS;
		*ret = layout;
		return true;
	}
	if (version)
		runtime_warn(process,
			     "%s is Python %u.%u.%u, whose layout is not known: only native frames",
			     runtime_path(process), (uint8_t)(version >> 24),
			     (uint8_t)(version >> 16), (uint8_t)(version >> 8));
	else
		runtime_warn(process, "%s is a Python older than 3.9: only native frames",
			     runtime_path(process));
	return false;
}
