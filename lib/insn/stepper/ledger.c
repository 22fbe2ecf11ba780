/* The threads that a stepper holds, kept where its watchdog can read them. */
#include <sys/mman.h>

#include "base/util.h"
#include "insn/stepper/state.h"

struct tracer_error *stepper_ledger_create(struct stepper_ledger **ret)
{
	void *ledger = mmap(NULL, sizeof(**ret), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (ledger == MAP_FAILED)
		return tracer_error_nomem();
	*ret = ledger;
	return NULL;
}

struct thread *thread_add(struct stepper *stepper, uint32_t pid, uint32_t tid)
{
	struct stepper_ledger *ledger = stepper->options.ledger;
	size_t place = stepper->threads.count < ledger->count ? 0 : ledger->count;
	while (place < ledger->count && ledger->threads[place].tid)
		place++;
	struct map_entry *entry = place < THREAD_LIMIT ? map_insert(&stepper->threads, tid) : NULL;
	if (!entry)
		return NULL;
	ledger->count = MAX(ledger->count, place + 1);
	ledger->threads[place] = (struct thread){ .pid = pid, .tid = tid, .start = RUN_AFTER_GAP };
	return entry->pointer = &ledger->threads[place];
}

void thread_remove(struct stepper *stepper, struct thread *thread)
{
	if (stepper->current == thread)
		stepper->current = NULL;
	map_remove(&stepper->threads, thread->tid);
	thread->tid = 0;
}
