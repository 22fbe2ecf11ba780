/* Notes in the trace that patches or the heap's hooks were taken out of a process for a debugger.
 */
#include <sys/socket.h>

#include "collector/collector.h"
#include "wire/heap_records.h"
#include "wire/withdrawal.h"

#define WARNING_LIMIT 16
#define ROUND_LIMIT 64 /* A client must not keep a round busy. */

static struct tracer_error *withdrawals_prepare(struct collector *collector, void *state,
						bool *active)
{
	*active = message_fd(&collector_recording(collector)->request, WITHDRAWALS_FD, 0) >= 0;
	return NULL;
}

static void withdrawal_note(struct collector *collector, const struct withdrawal *withdrawal,
			    unsigned *warnings)
{
	bool of_heap = withdrawal->what == WITHDRAWN_HEAP_HOOKS;
	if (*warnings < WARNING_LIMIT) {
		++*warnings;
		collector_warn(
			collector,
			"a debugger attached to pid %u after %.2f s, so Tracer's code was taken "
			"out of it: its %s from then on are not recorded",
			withdrawal->pid, (double)(now_ns() - collector_start_time(collector)) / SEC,
			of_heap ? "allocations" : "patched calls");
	}
	collector_lost(collector, "process's hook", "a debugger attached; record again without it",
		       1);
	struct heap_record *record =
		of_heap ? (void *)collector_reserve_wait(collector, RAW_HEAP_START,
							 sizeof(record->value))
			: NULL;
	if (record)
		record->value = HEAP_START_WITHDRAWN;
}

static struct tracer_error *withdrawals_drain(struct collector *collector, void *warnings)
{
	const struct message *request = &collector_recording(collector)->request;
	struct withdrawal withdrawal;
	int fd;
	for (size_t i = 0, left = ROUND_LIMIT; (fd = message_fd(request, WITHDRAWALS_FD, i)) >= 0;
	     i++)
		for (; left && recv(fd, &withdrawal, sizeof(withdrawal), MSG_DONTWAIT) ==
				       sizeof(withdrawal);
		     left--)
			withdrawal_note(collector, &withdrawal, warnings);
	return NULL;
}

static const struct source_ops withdrawals_source = {
	.name = "withdrawals",
	.state_size = sizeof(unsigned),
	.prepare = withdrawals_prepare,
	.drain = withdrawals_drain,
};
REGISTER(sources, withdrawals_source);
