/* Tells Python stacks apart from inside the interpreter. */
#include "target/hooks/heap.h"
#include "target/hooks/python.h"
#include "wire/heap_records.h"

#define DIRECT (-1)

/* Offsets in PyThreadState, _PyCFrame and _PyInterpreterFrame. */
static const struct frame_layout {
	uint16_t version;
	int16_t cframe, current_frame, previous, instruction;
} layouts[] = {
	{ 0x30b, 56, 8, 48, 56 },
	{ 0x30c, 56, 0, 8, 56 },
	{ 0x30d, DIRECT, 72, 8, 56 },
	{ 0x30e, DIRECT, 72, 8, 56 },
};

struct python_api python_api;
static const struct frame_layout *layout;

void python_api_set(struct python_api api)
{
	python_api = api;
	for (size_t i = 0; api.version && i < ARRAY_SIZE(layouts); i++)
		if (*api.version >> 16 == layouts[i].version)
			layout = &layouts[i];
}

static inline const char *field(const char *structure, int offset)
{
	return *(const char *const *)(structure + offset);
}

bool python_frames_hash(uint64_t *hash)
{
	const char *state = layout ? python_api.thread_state() : NULL;
	if (state && layout->cframe != DIRECT)
		state = field(state, layout->cframe);
	if (!state)
		return false;
	/* A frame's instruction is inside its code object, and so stands for both. */
	const char *frame = field(state, layout->current_frame);
	for (int depth = 0; frame && depth < HEAP_DEPTH_LIMIT; depth++) {
		*hash = hash_add(*hash, (uintptr_t)field(frame, layout->instruction));
		frame = field(frame, layout->previous);
	}
	return true;
}
