#include "analysis/latency/parked.h"

#include <linux/futex.h>

#include "analysis/code.h"
#include "syscall/table.h"

bool stack_is_parked(const struct tracer_reader *reader, uint32_t stack)
{
	static const char *const functions[] = {
		"runtime.notesleep",
		"runtime.notetsleepg",
		"runtime.sysmon",
		"java.util.concurrent.ThreadPoolExecutor.getTask",
		"java.util.concurrent.ForkJoinPool.awaitWork",
		"tokio::runtime::scheduler::multi_thread::worker::Context::park*",
		"uv_cond_wait", /* Node's pools. */
		NULL,
	};
	return stack_match(reader, stack, functions) >= 0;
}

/*
 * A goroutine that waits gives up its thread. So a thread that sleeps with no goroutine on it is
 * the scheduler's, waiting on a "note": a futex that is 0 until there is work. A C mutex's is not.
 */
bool go_call_is_parked(const struct event_syscall *call)
{
	unsigned traits = syscall_info_or_opaque((uint32_t)call->nr)->traits;
	bool on_note = (traits & TRAIT_FUTEX) && (call->arg1 & FUTEX_CMD_MASK) == FUTEX_WAIT &&
		       !(uint32_t)call->arg2;
	return !call->goroutine && (on_note || (traits & TRAIT_SLEEP));
}

bool stack_is_in_go(const struct tracer_reader *reader, uint32_t stack)
{
	struct code code = code_first(reader, stack);
	while (code.stack && code.frame->flags & FRAME_KERNEL)
		code = code_next(reader, code);
	return code.stack && frame_flags_runtime(code.frame->flags) == RUNTIME_GO;
}
