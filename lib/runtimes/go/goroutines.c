/*
 * Lists the goroutines. A stripped program has no symbols for its variables, so the list and the
 * words for why a goroutine waits are known by what they hold.
 */
#include "runtimes/go/go.h"

#define SECTION_SIZE_LIMIT (256 * MIB)
#define GOROUTINE_LIMIT (4 << 20)
#define G_SIZE 192
#define ATTEMPTS 3
#define REASON_SIZE 48
/* From a g's id. */
#define STATUS_OFFSET (-8)
#define WAIT_REASON_OFFSET 24

enum status {
	STATUS_RUNNABLE = 1,
	STATUS_RUNNING,
	STATUS_SYSCALL,
	STATUS_WAITING,
	STATUS_COPYING = 8,
	STATUS_PREEMPTED,
	STATUS_LEAKED,
	STATUS_MASK = 0xff,
};

/* Only the runtime's own goroutines wait for these, and its own dump leaves them out too. */
static const char *const housekeeping[] = {
	"force gc (idle)", "GC sweep wait", "GC scavenge wait",		 "GC worker (idle)",
	"finalizer wait",  "cleanup wait",  "GOMAXPROCS updater (idle)",
};

struct listing {
	struct runtime_process *process;
	struct go *go;
	struct runtime_tasks *tasks;
	struct buf stack;
	char reasons[UINT8_MAX + 1][REASON_SIZE];
};

typedef bool words_test_fn(struct listing *listing, const uint64_t *words);

/* The address of the first run of `count` words in the section that passes the test, or 0. */
static uint64_t section_search(struct listing *listing, const char *name, size_t count,
			       words_test_fn *test)
{
	scoped(buf_deinit) struct buf copy = { 0 };
	uint64_t size, start = runtime_symbol(listing->process, name, &size);
	if (!peek_bytes(listing->process, start, size, SECTION_SIZE_LIMIT, &copy))
		return 0;
	for (size_t at = 0; at + count * WORD_SIZE <= copy.size; at += WORD_SIZE)
		if (test(listing, (const void *)(copy.data + at)))
			return start + at;
	return 0;
}

static bool is_goroutine(struct listing *listing, uint64_t address)
{
	return address &&
	       peek64(listing->process, address + offsetof(struct go_g, self)) == address;
}

/* The runtime has no other slice of goroutines among its variables. */
static bool is_all_goroutines(struct listing *listing, const uint64_t *slice)
{
	if (slice[0] < SMALLEST_PAGE_SIZE || slice[0] % WORD_SIZE || slice[1] < 2 ||
	    slice[1] > slice[2] || slice[2] > UINT32_MAX)
		return false;
	return is_goroutine(listing, peek64(listing->process, slice[0])) &&
	       is_goroutine(listing, peek64(listing->process, slice[0] + WORD_SIZE));
}

/* An array of strings that begins with "", "GC assist marking" and "IO wait". */
static bool is_wait_reasons(struct listing *listing, const uint64_t *strings)
{
	char text[sizeof("IO wait")] = "";
	return !strings[1] && strings[3] == strlen("GC assist marking") &&
	       strings[5] == sizeof(text) - 1 &&
	       runtime_read(listing->process, strings[4], text, sizeof(text) - 1) &&
	       !strcmp(text, "IO wait");
}

static const char *reason_of(struct listing *listing, uint8_t number)
{
	char *text = listing->reasons[number];
	uint64_t string[2];
	if (!*text && listing->go->wait_reasons &&
	    runtime_read(listing->process, listing->go->wait_reasons + number * sizeof(string),
			 string, sizeof(string)))
		runtime_read(listing->process, string[0], text, MIN(string[1], REASON_SIZE - 1));
	return *text ? text : "waiting";
}

/* NULL for one that is not to be listed. */
static const char *state_of(struct listing *listing, struct bytes g, enum status status)
{
	if (status == STATUS_RUNNABLE || status == STATUS_PREEMPTED)
		return "runnable";
	if (status == STATUS_RUNNING || status == STATUS_COPYING)
		return "running";
	if (status != STATUS_WAITING && status != STATUS_LEAKED)
		return status == STATUS_SYSCALL ? "syscall" : NULL;
	const char *reason = reason_of(
		listing, (uint8_t)field_get(g, listing->go->layout->g_id + WAIT_REASON_OFFSET, 1));
	for (size_t i = 0; i < ARRAY_SIZE(housekeeping); i++)
		if (!strcmp(reason, housekeeping[i]))
			return NULL;
	return reason;
}

/* False if it has run while it was read. */
static bool goroutine_add(struct listing *listing, uint64_t address)
{
	const struct go_layout *layout = listing->go->layout;
	const struct abi *abi = arch_native()->abi;
	uint64_t before[G_SIZE / WORD_SIZE], after[ARRAY_SIZE(before)];
	struct bytes g = { (const void *)before, G_SIZE };
	if (!runtime_read(listing->process, address, before, G_SIZE))
		return true;
	enum status status = field_get(g, layout->g_id + STATUS_OFFSET, 4) & STATUS_MASK;
	const char *state = state_of(listing, g, status);
	if (!state || !strcmp(state, "running"))
		return !state;
	uint64_t place =
		status == STATUS_SYSCALL ? layout->g_syscall_sp : offsetof(struct go_g, sp);
	uint64_t sp = field_get(g, place, WORD_SIZE);
	uint64_t size = field_get(g, offsetof(struct go_g, stack_high), WORD_SIZE) - sp;
	if (!peek_bytes(listing->process, sp, MIN(size, GO_STACK_LIMIT), GO_STACK_LIMIT,
			&listing->stack) ||
	    !runtime_read(listing->process, address, after, G_SIZE) ||
	    memcmp(before, after, G_SIZE) != 0)
		return false;
	struct stack_piece piece = { sp, buf_bytes(&listing->stack) };
	struct stack_snapshot snapshot = { abi, .ip_is_return = true, .pieces = &piece,
					   .piece_count = 1, .end_reason = CUT_STACK_LIMIT };
	snapshot.registers[abi->sp] = sp;
	snapshot.registers[abi->ip] = field_get(g, place + WORD_SIZE, WORD_SIZE);
	/* It has a value while a function waits for its stack to grow, or was preempted there. */
	uint64_t link = listing->go->plan.g_link && status != STATUS_SYSCALL
				? field_get(g, layout->g_link, WORD_SIZE)
				: 0;
	snapshot.registers[abi->link] = link ?: snapshot.registers[abi->ip];
	struct go_part part = { .stack_low = sp, .stack_high = sp + size };
	struct runtime_capture capture = { .snapshot = &snapshot,
					   .parts = &(struct bytes){ (const void *)&part,
								     sizeof(part) },
					   .part_count = 1 };
	runtime_stack_unwind(runtime_task_begin(listing->tasks, state), &capture);
	return true;
}

void go_list_tasks(struct runtime_process *process, void *state, struct runtime_tasks *tasks)
{
	struct go *go = state;
	struct listing listing = { process, go, tasks };
	if (!go->layout)
		return;
	if (!go->all_goroutines) {
		go->all_goroutines = section_search(&listing, ".bss", 3, is_all_goroutines);
		go->wait_reasons = section_search(&listing, ".data", 6, is_wait_reasons);
	}
	uint64_t slice[2];
	/* The first time, the program may only just have started. */
	if (!go->all_goroutines && go->wait_reasons && go->failed_searches++)
		runtime_warn(process, "the goroutines of %s could not be listed",
			     runtime_path(process));
	scoped(buf_deinit) struct buf all = { 0 };
	if (!go->all_goroutines ||
	    !runtime_read(process, go->all_goroutines, slice, sizeof(slice)) ||
	    !peek_bytes(process, slice[0], MIN(slice[1], GOROUTINE_LIMIT) * WORD_SIZE, UINT32_MAX,
			&all))
		return;
	for (size_t at = 0; at < all.size; at += WORD_SIZE) {
		int attempts = 0;
		while (attempts < ATTEMPTS &&
		       !goroutine_add(&listing, field_get(buf_bytes(&all), at, WORD_SIZE)))
			attempts++;
		if (attempts == ATTEMPTS)
			runtime_task_begin(tasks, "running");
	}
	buf_deinit(&listing.stack);
}
