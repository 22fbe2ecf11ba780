#include "analysis/latency/wait_purpose.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "analysis/code.h"
#include "analysis/latency/deadlocks.h"
#include "analysis/latency/parked.h"
#include "syscall/table.h"
#include "text/safe.h"

struct waiting_function {
	const char *pattern;
	enum wait_purpose kind;
	const char *noun;
	bool futex_is_lock;
	bool also_idles; /* A thread may wait in it for work, so it counts only in a request. */
};

/* Where a stack has several, the outermost is what the program asked for. */
static const struct waiting_function functions[] = {
	{ "*pthread_mutex_*lock*", PURPOSE_LOCK, "mutex", true },
	{ "__lll_lock_wait*", PURPOSE_LOCK, "mutex", true },
	{ "*pthread_rwlock_*[dr]lock*", PURPOSE_LOCK, "read-write lock", true },
	{ "std::sys::*::lock_contended", PURPOSE_LOCK, "mutex", true },
	{ "std::sys::*::read_contended", PURPOSE_LOCK, "read-write lock", true },
	{ "std::sys::*::write_contended", PURPOSE_LOCK, "read-write lock", true },
	{ "parking_lot::raw_*::lock_*slow", PURPOSE_LOCK, "mutex" },
	{ "absl::*Mutex::LockSlow*", PURPOSE_LOCK, "mutex" },
	{ "java.util.concurrent.locks.Reentrant*Lock.lock*", PURPOSE_LOCK, "lock" },
	{ "java.util.concurrent.locks.Reentrant*Lock.tryLock", PURPOSE_LOCK, "lock" },
	{ "java.util.concurrent.locks.StampedLock.*Lock*", PURPOSE_LOCK, "lock" },
	{ "sync.(?Mutex).Lock", PURPOSE_LOCK, "mutex" },
	{ "sync.(?RWMutex).*Lock", PURPOSE_LOCK, "read-write lock" },
	{ "Lock.acquire", PURPOSE_LOCK, "lock" }, /* asyncio's. */
	{ "java.util.concurrent.Semaphore.*cquire*", PURPOSE_LOCK, "semaphore",
	  .also_idles = true },
	{ "Semaphore.acquire", PURPOSE_LOCK, "semaphore", .also_idles = true }, /* Python's. */
	{ "database/sql.(?DB).conn", PURPOSE_LOCK, "connection of the pool" },
	{ "LWLockAcquire*", PURPOSE_LOCK, "lightweight lock" },
	{ "LockAcquire*", PURPOSE_LOCK, "table or advisory lock" },
	{ "LockRelation*", PURPOSE_LOCK, "table lock" },
	{ "LockTuple", PURPOSE_LOCK, "row lock" },
	{ "XactLockTableWait", PURPOSE_LOCK, "row lock" },
	{ "java.lang.Thread.sleep*", PURPOSE_SLEEP },
	{ "time.Sleep", PURPOSE_SLEEP },
	{ "Popen._wait", PURPOSE_CHILD },
	{ "node::SyncProcessRunner::*", PURPOSE_CHILD },
	{ "pg_sleep", PURPOSE_SLEEP },
	{ "Item_func_sleep::val_int", PURPOSE_SLEEP },
};

/* These are known by more than a function's name. */
static const struct waiting_function monitor = { "", PURPOSE_LOCK, "monitor", true };
static const struct waiting_function python_lock = { "", PURPOSE_LOCK, "lock", true };

/* They call the program's code, and have returned before a response is streamed. */
static const char *const dispatchers[] = {
	"*dispatch_request", /* Flask */
	"*_get_response",    /* Django */
	"*do_GET",	     /* Python's http.server, and WEBrick */
	"*do_POST",
	"*.servlet.http.HttpServlet.service",
	"com.sun.net.httpserver.Filter$Chain.doFilter",
	"io.grpc.stub.ServerCalls$UnaryServerCallHandler*",
	"*process_action",   /* Rails */
	"parserOnIncoming",  /* Node */
	"ap_invoke_handler", /* Apache */
	"exec_simple_query", /* Postgres */
	"exec_execute_message",
	"mysql_execute_command*",
	"processCommand", /* Redis */
};

enum {
	NO_MATCH = ARRAY_SIZE(functions),
	IN_PYTHON_CODE,
};

#define IN_HANDLER (1u << 31) /* Beside a function's index, in struct purposes. */

bool stack_is_in_handler(const struct tracer_reader *reader, uint32_t stack)
{
	code_for_each(reader, stack, code)
		for (size_t i = 0; i < ARRAY_SIZE(dispatchers); i++)
			if (!fnmatch(dispatchers[i], code_function(reader, code), 0))
				return true;
	return false;
}

static bool text_ends_with(const char *text, const char *end)
{
	size_t size = strlen(text), end_size = strlen(end);
	return size >= end_size && !strcmp(text + size - end_size, end);
}

/*
 * Python's locks have no frame. But its events, conditions and queues have, in threading.py or in
 * an extension, so a futex that Python code reaches through nothing else is a lock's.
 */
static bool is_directly_in_python(const struct tracer_reader *reader, uint32_t stack)
{
	code_for_each(reader, stack, code) {
		const char *object = reader_string(reader, code.frame->object);
		if (frame_flags_runtime(code.frame->flags) == RUNTIME_PYTHON &&
		    code.frame->flags & FRAME_SOURCE)
			return !text_ends_with(object, "/threading.py") &&
			       !text_ends_with(object, "/concurrent/futures/thread.py");
		if (code_origin(reader, code) == CODE_PROGRAM)
			return false;
	}
	return false;
}

/* The index of the function, and the stack outside it above that. */
static uint64_t stack_search(const struct tracer_reader *reader, uint32_t stack)
{
	uint64_t found = NO_MATCH;
	bool in_program = false;
	code_for_each(reader, stack, code) {
		if (code.frame->flags & FRAME_KERNEL)
			continue;
		/* A virtual machine's own locks are not the program's. */
		in_program |= code_origin(reader, code) == CODE_PROGRAM ||
			      code.frame->flags & FRAME_SOURCE;
		if (found != NO_MATCH && !in_program &&
		    text_ends_with(reader_string(reader, code.frame->object), "/libjvm.so"))
			return NO_MATCH;
		const char *name = code_function(reader, code);
		for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
			if (!fnmatch(functions[i].pattern, name, 0))
				found = (uint64_t)code_next(reader, code).stack << 32 | i;
	}
	if (found == NO_MATCH && is_directly_in_python(reader, stack))
		return (uint64_t)stack << 32 | IN_PYTHON_CODE;
	return found;
}

static enum runtime_id innermost_runtime(const struct tracer_reader *reader, uint32_t stack)
{
	code_for_each(reader, stack, code)
		if (code.frame->flags & FRAME_SOURCE)
			return frame_flags_runtime(code.frame->flags);
	return RUNTIME_NATIVE;
}

static struct purpose purpose_from(const struct waiting_function *function, uint32_t callers)
{
	return (struct purpose){ function->kind, callers, function->noun, function->futex_is_lock };
}

static struct purpose purpose_settle(const struct tracer_reader *reader,
				     const struct wait_span *span, uint32_t index, uint32_t callers)
{
	unsigned traits = span->syscall ? syscall_info_or_opaque(span->syscall - 1)->traits : 0;
	bool in_java_lock = index < ARRAY_SIZE(functions) &&
			    functions[index].kind == PURPOSE_LOCK &&
			    !functions[index].futex_is_lock;
	if (span->on_monitor && !in_java_lock)
		return purpose_from(&monitor, span->stack);
	if (index < ARRAY_SIZE(functions) && (span->in_request || !functions[index].also_idles))
		return purpose_from(&functions[index], callers);
	/* Ruby sleeps on a condition variable that nobody signals. */
	if (traits & TRAIT_FUTEX && span->in_request && span->ender == ENDER_INTERRUPT &&
	    span->interrupt == INTERRUPT_TIMER &&
	    innermost_runtime(reader, span->stack) == RUNTIME_RUBY)
		return (struct purpose){ PURPOSE_SLEEP, span->stack };
	if (index == IN_PYTHON_CODE && traits & TRAIT_FUTEX)
		return purpose_from(&python_lock, callers);
	return (struct purpose){ traits & TRAIT_SLEEP ? PURPOSE_SLEEP : PURPOSE_OTHER,
				 span->stack };
}

struct purpose purpose_of(struct purposes *purposes, const struct tracer_reader *reader,
			  const struct wait_span *span)
{
	struct map_entry unkept = { 0 };
	struct map_entry *known = map_insert(&purposes->known, span->stack) ?: &unkept;
	if (!known->value)
		known->value = (stack_search(reader, span->stack) + 1) |
			       (stack_is_in_handler(reader, span->stack) ? IN_HANDLER : 0);
	struct purpose purpose =
		purpose_settle(reader, span, ((uint32_t)known->value & ~IN_HANDLER) - 1,
			       (uint32_t)(known->value >> 32));
	purpose.serves = span->in_request || known->value & IN_HANDLER;
	return purpose;
}

void purposes_deinit(struct purposes *purposes)
{
	map_deinit(&purposes->known);
}

bool wait_is_idle(const struct tracer_reader *reader, struct purpose purpose,
		  const struct wait_span *span)
{
	if (purpose.kind == PURPOSE_LOCK || span->owner_tid || span->reason)
		return false;
	return stack_is_parked(reader, span->stack) ||
	       (!purpose.serves && span->syscall &&
		syscall_has(span->syscall - 1, TRAIT_IDLE | TRAIT_FUTEX));
}

void lock_put(struct buf *out, const struct tracer_reader *reader, struct purpose purpose,
	      const struct wait_span *span)
{
	const char *name = purpose.futex_is_lock || span->on_monitor
				   ? futex_name(reader, span->futex_symbol)
				   : NULL;
	if (name && span->on_monitor)
		buf_printf(out, "the %s at %#" PRIx64, name, span->futex);
	else if (name)
		function_put_short(out, name);
	else if (purpose.futex_is_lock && span->futex)
		buf_printf(out, "the %s at %#" PRIx64, purpose.noun, span->futex);
	else
		buf_printf(out, "a %s", purpose.noun);
}
