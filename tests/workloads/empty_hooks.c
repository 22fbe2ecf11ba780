/*
 * empty_hooks HOOK...: attaches a BPF program that does nothing to each hook, says "ready", and
 * waits for its input to end. What that costs is the least that any recorder of those events can.
 *   NAME        a tracepoint, which is left out if this kernel lacks it
 *   NAME+clock  the same, and the program reads the clock
 *   cpu=HZ      a timer on each CPU
 *   faults      minor page faults on each CPU, with the addresses that Tracer asks for
 */
#include <errno.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int checked(long result, const char *what)
{
	if (result >= 0)
		return (int)result;
	perror(what);
	exit(1);
}

static int program_load(enum bpf_prog_type type, bool reads_clock)
{
	static const struct bpf_insn code[] = {
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_ktime_get_ns },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	union bpf_attr attr;
	memset(&attr, 0, sizeof(attr));
	attr.prog_type = type;
	attr.insns = (unsigned long)(code + !reads_clock);
	attr.insn_cnt = 2 + reads_clock;
	attr.license = (unsigned long)"Dual MIT/GPL";
	return checked(syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr)), "load a program");
}

static void tracepoint_hook(char *name)
{
	char *clock = strchr(name, '+');
	if (clock)
		*clock = 0;
	union bpf_attr attr;
	memset(&attr, 0, sizeof(attr));
	attr.raw_tracepoint.name = (unsigned long)name;
	attr.raw_tracepoint.prog_fd = program_load(BPF_PROG_TYPE_RAW_TRACEPOINT, clock);
	if (syscall(SYS_bpf, BPF_RAW_TRACEPOINT_OPEN, &attr, sizeof(attr)) < 0 && errno != ENOENT)
		checked(-1, name);
}

static void counter_hook(struct perf_event_attr attr)
{
	int program = program_load(BPF_PROG_TYPE_PERF_EVENT, false);
	attr.type = PERF_TYPE_SOFTWARE;
	attr.size = sizeof(attr);
	attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++) {
		long event = syscall(SYS_perf_event_open, &attr, -1, cpu, -1, 0);
		if (event < 0 && errno == ENODEV) /* It is offline. */
			continue;
		checked(ioctl(checked(event, "open a perf event"), PERF_EVENT_IOC_SET_BPF, program),
			"attach to a perf event");
	}
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (!strncmp(argv[i], "cpu=", 4))
			counter_hook((struct perf_event_attr){
				.config = PERF_COUNT_SW_CPU_CLOCK,
				.sample_period = 1000000000 / strtoul(argv[i] + 4, NULL, 10),
			});
		else if (!strcmp(argv[i], "faults"))
			counter_hook((struct perf_event_attr){
				.config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
				.sample_period = 1,
				.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_ADDR |
					       PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_DATA_PAGE_SIZE,
			});
		else
			tracepoint_hook(argv[i]);
	}
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		;
	return 0;
}
