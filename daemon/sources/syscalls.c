/* System calls; for `-e mmap` alone, only those of that family. */
#include "collector.h"
#include "mmap_family.h"
#include "syscall/table.h"
#include "tracer.skel.h"

static bool syscalls_claims(const char *event)
{
	return !strcmp(event, "syscalls") || !strcmp(event, "mmap");
}

static struct tracer_error *syscalls_prepare(struct collector *collector, void *state, bool *active)
{
	struct tracer_bpf *bpf = collector_bpf(collector);
	bool all = recording_wants(collector_recording(collector), "syscalls");
	*active = all || recording_wants(collector_recording(collector), "mmap");
	if (!*active)
		return NULL;
	for (uint32_t nr = 0; nr < SYSCALL_RULE_COUNT; nr++) {
		const struct syscall_info *info = syscall_info(nr);
		bpf->rodata->syscall_rules[nr] = (struct syscall_rule){
			.record = all || mmap_family_op(nr) >= 0,
			.path_arg = (uint8_t)(info ? info->path_arg + 1 : 0),
			.is_exec = info && !strncmp(info->name, "execve", strlen("execve")),
		};
	}
	bpf_program__set_autoload(bpf->progs.on_sys_enter, true);
	bpf_program__set_autoload(bpf->progs.on_sys_exit, true);
	bpf_program__set_autoload(bpf->progs.on_exit_in_syscall, all);
	bpf_program__set_autoload(bpf->progs.unfinished_syscalls, all);
	return NULL;
}

static void syscalls_stop(struct collector *collector, void *state)
{
	struct bpf_program *program = collector_bpf(collector)->progs.unfinished_syscalls;
	struct tracer_error *err =
		bpf_program__autoload(program) ? collector_iterate(collector, program) : NULL;
	if (err)
		collector_warn(collector, "calls still blocked at the end are missing: %s",
			       tracer_error_message(err));
	tracer_error_destroy(err);
}

static const struct source_ops syscalls_source = {
	.name = "syscalls",
	.claims = syscalls_claims,
	.prepare = syscalls_prepare,
	.stop = syscalls_stop,
};
REGISTER(sources, syscalls_source);
