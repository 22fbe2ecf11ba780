/*
 * Every option of a recording. The command line, --help and completion, the request, tracer.conf
 * and the access check are loops over this table, so a new option is a row here and its use.
 */
#include "control/pt_request.h"
#include "control/request.h"
#include "wire/heap_records.h"
#include "wire/heap_windows.h"
#include "wire/settings.h"
#include "wire/stack_limits.h"
#include "wire/syscall_rules.h"

/* clang-format off */
const struct option_spec record_options[] = {
	/* Targets. Who may have a cgroup or the whole system is tracer.conf's to say. */
	{ "pid", 'p', OPTION_NUMBERS, "PID[,PID]", "running processes, with their threads and children",
	  .right = RIGHT_READ },
	{ "tid", 't', OPTION_NUMBERS, "TID[,TID]", "single threads", .right = RIGHT_READ },
	{ "all", 'a', OPTION_FLAG, NULL, "the whole system", .right = RIGHT_READ, .places = IN_ALL },
	{ "cgroup", 0, OPTION_STRING, "PATH", "a cgroup and those below it",
	  .right = RIGHT_READ, .places = IN_ALL },
	{ "unit", 0, OPTION_STRING, "NAME", "a systemd unit", .right = RIGHT_READ, .places = IN_ALL },
	{ "no-children", 0, OPTION_FLAG, NULL, "leave child processes out", .right = RIGHT_READ },
	{ "no-titles", 0, OPTION_FLAG, NULL, "do not follow the titles that processes set", .right = RIGHT_READ, .places = IN_ALL },

	/* The recording as a whole. */
	{ "output", 'o', OPTION_STRING, "FILE", "where the trace goes (trace.trc); - is stdout",
	  .right = RIGHT_READ },
	{ "duration", 'd', OPTION_DURATION, "TIME", "end after this long, such as 5s",
	  .right = RIGHT_READ, .min = 1 },
	{ "events", 'e', OPTION_LIST, "LIST", "what to record; +NAME adds to the default",
	  .right = RIGHT_READ, .places = IN_ALL, .max_items = EVENT_LIMIT },
	{ "cpus", 'C', OPTION_NUMBERS, "CPUS", "only these CPUs, such as 0,2-3",
	  .right = RIGHT_READ, .places = IN_ALL, .max = CPU_LIMIT - 1, .max_items = CPU_LIMIT },
	{ "max-size", 0, OPTION_SIZE, "SIZE", "end when the trace is this large",
	  .right = RIGHT_READ, .min = 1 },
	{ "buffer", 0, OPTION_SIZE, "SIZE", "kernel buffer for each CPU; raise it after losses",
	  .right = RIGHT_READ, .places = IN_ALL, .min = 1, .max = BUFFER_SIZE_MAX },
	{ "ring", 0, OPTION_SIZE, "SIZE", "keep only the newest SIZE, in memory",
	  .right = RIGHT_READ, .places = IN_ALL, .min = 64 * KIB },
	{ "detach", 0, OPTION_STRING, "NAME", "leave the recording to the daemon, and return",
	  .right = RIGHT_READ, .check = recording_name_check },
	{ "paused", 0, OPTION_FLAG, NULL, "record nothing until a target calls tracer_start()",
	  .right = RIGHT_READ },
	{ "ready-fd", 0, OPTION_NUMBER, "FD", "once live, write a line there and close it",
	  .right = RIGHT_READ, .max = INT32_MAX },

	/* Samples and stacks. The kernel's timer goes no faster than these bounds. */
	{ "frequency", 'F', OPTION_NUMBER, "HZ", "samples a second", .right = RIGHT_READ,
	  .places = IN_ALL, .fallback = 999, .min = 1, .max = 100000, .excludes = { "period" } },
	{ "period", 'c', OPTION_NUMBER, "COUNT", "sample once in this many events instead",
	  .right = RIGHT_READ, .places = IN_ALL, .min = 1 },
	{ "interval", 0, OPTION_DURATION, "TIME", "time between samples, in place of -F",
	  .right = RIGHT_READ, .min = 10 * USEC, .max = SEC, .excludes = { "frequency", "period" } },
	{ "max-samples", 0, OPTION_NUMBER, "N", "end after this many samples",
	  .right = RIGHT_READ, .min = 1 },
	{ "no-stacks", 0, OPTION_FLAG, NULL, "record only the function that runs, not its callers",
	  .right = RIGHT_READ, .places = IN_ALL, .excludes = { "stacks", "stack_size" } },
	{ "stack-size", 0, OPTION_SIZE, "SIZE", "how much of a user stack to read for its callers",
	  .right = RIGHT_READ, .places = IN_ALL,
	  .fallback = STACK_COPY_DEFAULT, .min = STACK_COPY_MIN, .max = STACK_SPAN_LIMIT },

	/* Syscalls and waits. */
	{ "syscalls", 0, OPTION_LIST, "LIST", "only these syscalls: openat,'send*',%network,'!futex'",
	  .right = RIGHT_READ, .places = IN_ALL, .adds_event = "syscalls" },
	{ "data", 0, OPTION_SIZE, "BYTES", "keep the start of what is read and written", "64",
	  .right = RIGHT_READ, .max = SYSCALL_TEXT_LIMIT, .adds_event = "syscalls" },
	{ "stacks", 0, OPTION_FLAG, NULL, "keep the stack of every syscall and traced call",
	  .right = RIGHT_READ, .places = IN_ALL },
	{ "wait-threshold", 0, OPTION_DURATION, "DURATION",
	  "waits this long get stacks, and shorter ones are sampled",
	  .right = RIGHT_READ, .places = IN_ALL, .fallback = MSEC },
	{ "no-wait-stacks", 0, OPTION_FLAG, NULL, "take no stacks of waits and wakers",
	  .right = RIGHT_READ, .places = IN_ALL },

	/* Probes and triggers. A trigger on a function comes with a "call". */
	{ "call", 0, OPTION_REPEATED, "GLOB[@OBJECT]", "trace each call of these functions",
	  .right = RIGHT_ATTACH, .max_items = 256 },
	{ "call-method", 0, OPTION_CHOICE, "auto|uprobes",
	  "whether functions are patched where that is safe", .right = RIGHT_READ },
	{ "watch", 0, OPTION_REPEATED, "SYMBOL|ADDR[/LEN]", "record every write to a variable",
	  .right = RIGHT_ATTACH, .structured = true },
	{ "trigger", 0, OPTION_REPEATED, "RULE",
	  "save the ring on 'FUNCTION>1s', 'syscall:NAME>1s', 'request:NAME>1s' or 'mark:TEXT'",
	  .right = RIGHT_READ },
	{ "trigger-gap", 0, OPTION_DURATION, "DURATION", "the least time between two such snapshots",
	  .right = RIGHT_READ, .fallback = 10 * SEC, .needs_option = "trigger" },
	{ "trigger-limit", 0, OPTION_NUMBER, "N", "the most of them",
	  .right = RIGHT_READ, .fallback = 10, .min = 1, .needs_option = "trigger" },

	/* Sending is the client's work. The daemon only shows the URL. */
	{ "otlp", 0, OPTION_STRING, "URL", "send each period's CPU profile to this OTLP/HTTP endpoint",
	  .right = RIGHT_READ, .adds_event = "cpu" },
	{ "otlp-period", 0, OPTION_DURATION, "DURATION", "what each of those profiles covers",
	  .right = RIGHT_READ, .fallback = 10 * SEC, .min = 100 * MSEC, .needs_option = "otlp" },
	{ "otlp-queue", 0, OPTION_NUMBER, "N", "how many may wait for the endpoint",
	  .right = RIGHT_READ, .fallback = 360, .min = 1, .max = 100000, .needs_option = "otlp" },

	/* -e requests */
	{ "tls", 0, OPTION_FLAG, NULL, "also read requests inside OpenSSL and Go's crypto/tls",
	  .right = RIGHT_ATTACH, .places = IN_ALL, .adds_event = "requests" },

	/* -e heap */
	{ "heap-interval", 0, OPTION_SIZE, "BYTES", "mean bytes between heap samples; 1 records all",
	  .right = RIGHT_READ, .places = IN_ALL, .needs_event = "heap",
	  .fallback = HEAP_DEFAULT_INTERVAL, .min = 1, .max = HEAP_INTERVAL_LIMIT },
	{ "heap-method", 0, OPTION_CHOICE, "auto|preload|agent|uprobes", "how allocations are seen",
	  .right = RIGHT_READ, .needs_event = "heap" },
	{ "heap-overhead", 0, OPTION_NUMBER, "PERCENT", "the most time that traps on malloc may take",
	  .right = RIGHT_READ, .places = IN_ALL, .needs_event = "heap",
	  .fallback = HEAP_DEFAULT_OVERHEAD, .min = 1, .max = HEAP_UNBOUNDED },

	/* -e insn */
	{ "within", 0, OPTION_STRING, "FUNCTION", "-e insn: only from its entries to their returns",
	  .right = RIGHT_READ, .needs_event = "insn" },
	{ "max-insns", 0, OPTION_NUMBER, "N", "-e insn: end after N instructions",
	  .right = RIGHT_READ, .needs_event = "insn", .min = 1 },
	{ "every", 0, OPTION_NUMBER, "N", "-e insn: keep only every Nth memory access",
	  .right = RIGHT_READ, .needs_event = "insn", .fallback = 1, .min = 1, .max = 1000000000 },

	/* -e pt */
	{ "aux-sample", 0, OPTION_SIZE, "BYTES", "give each CPU sample the Intel PT that led up to it",
	  "4096", .right = RIGHT_READ, .adds_event = "pt",
	  .min = AUX_SAMPLE_MIN_SIZE, .max = AUX_SAMPLE_MAX_SIZE },
	{ "pt-filter", 0, OPTION_REPEATED, "SPEC",
	  "Intel PT only inside FUNCTION, FUNCTION@OBJECT or @OBJECT",
	  .right = RIGHT_READ, .needs_event = "pt" },
	{ "pt-level", 0, OPTION_CHOICE, "user|kernel|both", "the code that Intel PT traces",
	  .right = RIGHT_READ, .needs_event = "pt" },

	/* The files of a recording that tracer.conf declares. */
	{ "rotate-time", 0, OPTION_DURATION, .places = IN_CONFIG, .min = 1 },
	{ "rotate-size", 0, OPTION_SIZE, .places = IN_CONFIG, .min = 16 * KIB },
	{ "budget", 0, OPTION_SIZE, .places = IN_CONFIG, .min = 16 * KIB },

	/* What a client adds to its request by itself. */
	{ "from-exec", 0, OPTION_FLAG, .right = RIGHT_READ, .places = IN_REQUEST },
	{ "command-line", 0, OPTION_STRING, .right = RIGHT_READ, .places = IN_REQUEST },
	{ "target", 0, OPTION_STRING, .right = RIGHT_READ, .places = IN_REQUEST },
	{ "client-pid", 0, OPTION_NUMBER, .right = RIGHT_READ, .places = IN_REQUEST },
	{ "call-symbols", 0, OPTION_REPEATED, .right = RIGHT_ATTACH, .places = IN_REQUEST },
	{ "insn-hosted", 0, OPTION_FLAG, .right = RIGHT_READ, .places = IN_REQUEST },
	{ "insn-steppers", 0, OPTION_NUMBER, .right = RIGHT_READ, .places = IN_REQUEST },
	{ "pt-ranges", 0, OPTION_REPEATED, .right = RIGHT_READ, .places = IN_REQUEST,
	  .structured = true },
	{ 0 },
};
/* clang-format on */
