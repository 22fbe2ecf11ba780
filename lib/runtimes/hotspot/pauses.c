/*
 * When the garbage collector stopped the program. The machine counts that for jstat. At each
 * capture BPF looks at the counters, and sends them as a note if they have changed.
 */
#include "runtimes/hotspot/hotspot.h"

#define COUNTERS_SIZE_LIMIT (2 * MIB)
#define COLLECTOR_SIZE_LIMIT (4 * KIB)
#define PREFIX "sun.gc.collector."

/* The program's words. */
enum {
	ADDRESS = CHAIN_FIRST_FREE_WORD,
	VALUE,
	KEY,
};

static const char *const counter_names[PAUSE_COUNTER_COUNT] = {
	[PAUSES_BEGUN] = "invocations",
	[PAUSES_NS] = "time",
	[PAUSE_START] = "lastEntryTime",
	[PAUSE_END] = "lastExitTime",
};

/* name is what follows the prefix: "0.time". */
static void counter_take(struct hotspot *vm, const char *name, uint64_t address)
{
	unsigned index = (unsigned)(name[0] - '0');
	if (index >= COLLECTOR_LIMIT || name[1] != '.')
		return;
	struct collector_counters *collector = &vm->collectors[index];
	if (!strcmp(name + 2, "name"))
		runtime_read_string(vm->process, address, collector->name, sizeof(collector->name));
	for (size_t i = 0; i < PAUSE_COUNTER_COUNT; i++) {
		if (strcmp(name + 2, counter_names[i]) != 0)
			continue;
		collector->addresses[i] = address;
		collector->values[i] = peek64(vm->process, address);
		collector->start = MIN(collector->start ?: address, address);
		collector->end = MAX(collector->end, address + WORD_SIZE);
	}
}

/* False if the machine keeps none. */
static bool counters_find(struct hotspot *vm)
{
	const struct hotspot_layout *layout = &vm->layout;
	scoped(buf_deinit) struct buf copy = { 0 };
	uint64_t start = peek64(vm->process, layout->counters_start);
	uint64_t size = peek64(vm->process, layout->counters_top) - start;
	if (!start || !peek_bytes(vm->process, start, size, COUNTERS_SIZE_LIMIT, &copy))
		return false;
	buf_put(&copy, "", 1); /* So that every name ends. */
	struct bytes all = buf_bytes(&copy);
	uint64_t at = field_get(all, layout->counters_first, 4), step;
	for (; !copy.failed && (step = field_get(all, at + layout->counter_size, 4)); at += step) {
		uint64_t name = at + field_get(all, at + layout->counter_name, 4);
		const char *text = (const char *)all.data + MIN(name, size);
		if (!strncmp(text, PREFIX, strlen(PREFIX)))
			counter_take(vm, text + strlen(PREFIX),
				     start + at + field_get(all, at + layout->counter_value, 4));
	}
	return true;
}

static uint64_t pauses_ended(const struct collector_counters *collector)
{
	const uint64_t *values = collector->values;
	return values[PAUSES_BEGUN] - (values[PAUSE_START] > values[PAUSE_END]);
}

void pauses_program(struct hotspot *vm, struct chain_program *program)
{
	if (!counters_find(vm)) {
		runtime_warn(vm->process, "a JVM with -XX:-UsePerfData does not tell its pauses");
		return;
	}
	/* Its counters include the work that it does beside the program. */
	if (strstr(vm->collectors[0].name, "Shenandoah")) {
		runtime_warn(vm->process, "Shenandoah does not tell its pauses");
		return;
	}
	for (unsigned i = 0; i < COLLECTOR_LIMIT; i++) {
		struct collector_counters *collector = &vm->collectors[i];
		if (!collector->start || collector->end - collector->start > COLLECTOR_SIZE_LIMIT)
			continue;
		collector->told_count = pauses_ended(collector);
		collector->told_ns = collector->values[PAUSES_NS];
		/* The time is the last counter that a pause changes. */
		chain_set(program, ADDRESS, collector->start);
		chain_load(program, VALUE, ADDRESS,
			   (int64_t)(collector->addresses[PAUSES_NS] - collector->start));
		chain_set_seed(program, KEY);
		chain_put(program, CHAIN_HASH, KEY, ADDRESS, 2, 0);
		chain_put(program, CHAIN_RECALL, VALUE, KEY, 0, 0);
		chain_jump_if_set(program, i, VALUE);
		chain_put(program, CHAIN_COPY, KEY, ADDRESS, CHAIN_ZERO,
			  (int64_t)(collector->end - collector->start));
		chain_put(program, CHAIN_REMEMBER, 0, KEY, ADDRESS, 0);
		chain_label(program, i);
	}
}

void pauses_note(struct hotspot *vm, struct bytes payload)
{
	struct cursor cur = cursor_of(payload);
	cursor_u64(&cur);
	uint64_t address = cursor_u64(&cur);
	struct bytes copy = cursor_take(&cur, cursor_u64(&cur));
	for (size_t i = 0; i < COLLECTOR_LIMIT && copy.size >= WORD_SIZE; i++) {
		struct collector_counters *collector = &vm->collectors[i];
		/* Memory that crosses a page comes in two notes. */
		for (size_t j = 0; j < PAUSE_COUNTER_COUNT; j++)
			if (collector->addresses[j] - address <= copy.size - WORD_SIZE)
				collector->values[j] = field_get(
					copy, collector->addresses[j] - address, WORD_SIZE);
		uint64_t total_ns = collector->values[PAUSES_NS];
		if (address + copy.size != collector->end || total_ns <= collector->told_ns)
			continue;
		uint64_t count = MAX(pauses_ended(collector), collector->told_count + 1);
		runtime_paused(vm->process, collector->name, count - collector->told_count,
			       total_ns - collector->told_ns);
		collector->told_count = count;
		collector->told_ns = total_ns;
	}
}
