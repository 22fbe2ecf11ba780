/*
 * Every source that -e names. The default set, `tracectl events`, the programs that are loaded, the
 * access check and a user's memory all come from this table.
 */
#include "control/sources.h"

#include "sys/counters.h"

/* The preload library reports from inside the target, and needs no probes. */
static void heap_refine(const struct message *request, struct need *need)
{
	if (message_fd(request, "heap_ring", 0) >= 0 && message_fd(request, "heap_trap", 0) < 0)
		need->right = RIGHT_READ;
}

static void pt_refine(const struct message *request, struct need *need)
{
	const json_t *options = json_object_get(request->body, "options");
	if (strcmp(option_string(options, "pt_level", "user"), "user") != 0)
		*need = (struct need){ RIGHT_ROOT, "trace the kernel with Intel PT" };
	else if (option_given(options, "all") || message_fd(request, "cgroup", 0) >= 0)
		*need = (struct need){ RIGHT_ROOT, "trace whole CPUs with Intel PT" };
}

static bool is_counter(const char *event)
{
	return counter_find(event, &(struct perf_event_attr){ 0 });
}

static bool is_static_probe(const char *event)
{
	return !strncmp(event, "usdt:", strlen("usdt:"));
}

static bool is_tracepoint(const char *event)
{
	return strchr(event, ':');
}

/* clang-format off */
const struct source_spec source_specs[] = {
	{ "cpu", "stacks, sampled while a thread runs",
	  .kinds = "sample", .right = RIGHT_READ, .is_default = true,
	  .programs = "take_sample", .interrupts = true, .cpu_memory = 20 * KIB },
	{ "syscalls", "each system call: arguments, result, duration",
	  .kinds = "syscall", .right = RIGHT_READ, .is_default = true,
	  .programs = "on_sys_enter on_sys_exit on_exit_in_syscall unfinished_syscalls" },
	{ "sched", "context switches, wake-ups and waits",
	  .kinds = "switch_in switch_out wakeup wait", .right = RIGHT_READ, .is_default = true,
	  .programs = "on_switch on_waking on_timer_entry on_timer_exit on_irq_entry on_irq_exit "
		      "on_softirq_entry on_softirq_exit" },
	{ "mmap", "mmap, munmap, mremap, mprotect and brk",
	  .kinds = "mmap", .right = RIGHT_READ, .is_default = true,
	  .programs = "on_sys_enter on_sys_exit" },
	{ "faults", "page faults, with virtual and physical address",
	  .kinds = "fault touch", .right = RIGHT_READ, .is_default = true,
	  .programs = "keep_targets", .buffer_percent = 29, .cpu_memory = 8 * KIB },
	{ "requests", "HTTP, gRPC, Postgres, MySQL, Redis and DNS requests",
	  .kinds = "request_start request_end unfollowed", .right = RIGHT_ATTACH,
	  .is_default = true, .is_dispensable = true, .programs = "on_sys_enter on_sys_exit" },
	{ "heap", "allocations and frees",
	  .kinds = "alloc free heap_live heap_start heap_flow", .right = RIGHT_ATTACH, .refine = heap_refine },
	{ "memory", "samples of memory accesses",
	  .kinds = "access", .right = RIGHT_READ, .interrupts = true, .cpu_memory = 1032 * KIB,
	  .needs_x86 = true },
	/* Its engines run as the client. */
	{ "insn", "every instruction and access, exactly and slowly",
	  .kinds = "insn_block insn_run insn_globals", .right = RIGHT_READ, .needs_x86 = true },
	{ "pt", "every branch, by Intel Processor Trace",
	  .kinds = "pt_config pt_clock pt_data pt_switch pt_sample pt_object", .needs_x86 = true,
	  .right = RIGHT_READ, .refine = pt_refine, .buffer_percent = 100, .cpu_memory = 520 * KIB },
	{ "counter", .matches = is_counter, .kinds = "sample", .right = RIGHT_READ,
	  .programs = "take_sample", .cpu_memory = 20 * KIB },
	{ "usdt", .matches = is_static_probe, .kinds = "tracepoint", .right = RIGHT_ATTACH },
	{ "tracepoint", .matches = is_tracepoint, .kinds = "tracepoint", .right = RIGHT_READ,
	  .programs = "copy_tracepoint" },
	{ 0 },
};
/* clang-format on */

const struct source_spec *source_find(const char *event)
{
	for (const struct source_spec *source = source_specs; source->name; source++)
		if (source->matches ? source->matches(event) : !strcmp(source->name, event))
			return source;
	return NULL;
}

bool machine_is_x86(void)
{
#ifdef __x86_64__
	return true;
#else
	return false;
#endif
}

bool source_has(const char *name, const char *event)
{
	const struct source_spec *source = source_find(event);
	return source && !strcmp(source->name, name);
}
