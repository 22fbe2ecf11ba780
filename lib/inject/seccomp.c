/* Asks a thread's seccomp filters about a system call before the kernel does. */
#include <sys/ptrace.h>

#include "inject/state.h"
#include "sys/procfs.h"

struct tracer_error *seccomp_read(uint32_t tid, seccomp_programs *ret)
{
	uint32_t mode = procfs_status_id(tid, "Seccomp", 0);
	for (size_t index = 0; mode; index++) {
		long count = ptrace(PTRACE_SECCOMP_GET_FILTER, (pid_t)tid, index, NULL);
		if (count < 0 && errno == ENOENT && index)
			break;
		if (count <= 0)
			return tracer_error_create(-EPERM, "it is under seccomp, and %s",
						   errno == EACCES ? "only root can read its filter"
								   : "its filter cannot be read");
		if (!vec_ensure(ret, index + 1) || !vec_ensure(&ret->items[index], (size_t)count))
			return tracer_error_nomem();
		if (ptrace(PTRACE_SECCOMP_GET_FILTER, (pid_t)tid, index, ret->items[index].items) <
		    0)
			return tracer_error_create(errno, "read its seccomp filter");
	}
	return NULL;
}

void seccomp_release(seccomp_programs *filters)
{
	vec_for_each(filters, program)
		vec_deinit(program);
	vec_deinit(filters);
}

static bool condition_holds(uint16_t code, uint32_t left, uint32_t right)
{
	switch (BPF_OP(code)) {
	case BPF_JEQ:
		return left == right;
	case BPF_JGT:
		return left > right;
	case BPF_JGE:
		return left >= right;
	default:
		return left & right;
	}
}

/* Knows the instructions that libseccomp emits, and assumes the worst of any other. */
static uint32_t program_run(const seccomp_program *program, const struct seccomp_data *call)
{
	uint32_t value = 0;
	for (size_t at = 0; at < program->count; at++) {
		const struct sock_filter *step = &program->items[at];
		if (step->code == (BPF_RET | BPF_K))
			return step->k;
		if (step->code == (BPF_LD | BPF_W | BPF_ABS) && step->k <= sizeof(*call) - 4)
			memcpy(&value, (const char *)call + step->k, sizeof(value));
		else if (step->code == (BPF_ALU | BPF_AND | BPF_K))
			value &= step->k;
		else if (step->code == (BPF_JMP | BPF_JA))
			at += step->k;
		else if (BPF_CLASS(step->code) == BPF_JMP && BPF_SRC(step->code) == BPF_K)
			at += condition_holds(step->code, value, step->k) ? step->jt : step->jf;
		else
			break;
	}
	return SECCOMP_RET_KILL_PROCESS;
}

static bool filters_pass(const seccomp_programs *filters, const struct seccomp_data *call,
			 bool may_fail)
{
	vec_for_each(filters, program) {
		uint32_t verdict = program_run(program, call);
		uint32_t action = verdict & SECCOMP_RET_ACTION_FULL;
		/* An errno of 0 would pass for success. */
		bool fails = action == SECCOMP_RET_ERRNO && (verdict & SECCOMP_RET_DATA);
		if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG &&
		    !(fails && may_fail))
			return false;
	}
	return true;
}

bool seccomp_tolerates(const seccomp_programs *filters, const struct seccomp_data *call)
{
	return filters_pass(filters, call, true);
}

bool seccomp_allows(const seccomp_programs *filters, const struct seccomp_data *call)
{
	return filters_pass(filters, call, false);
}
