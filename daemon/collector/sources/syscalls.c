/* System calls; for `-e mmap` alone, only those of that family. */
#include <sys/epoll.h>
#include <sys/stat.h>

#include "collector/collector.h"
#include "shared/mmap_family.h"
#include "syscall/selection.h"
#include "tracer.skel.h"

/* clang-format off */
static const struct {
	uint8_t method, size;
} copies[ARG_TYPE_COUNT] = {
	[ARG_PATH] = { COPY_STRING, 0 },
	[ARG_STRING] = { COPY_STRING, 0 },
	[ARG_ADDRESS_IN] = { COPY_BY_NEXT, 0 },
	[ARG_ADDRESS_OUT] = { COPY_BY_POINTER, 0 },
	[ARG_TIMESPEC] = { COPY_INPUT, sizeof(struct timespec) },
	[ARG_FD_PAIR] = { COPY_OUTPUT, 2 * sizeof(int) },
	[ARG_WAIT_STATUS] = { COPY_STATUS, sizeof(int) },
	[ARG_STAT] = { COPY_OUTPUT, offsetof(struct stat, st_blksize) },
	[ARG_CLONE_ARGS] = { COPY_INPUT, sizeof(uint64_t) },
	[ARG_EPOLL_EVENT] = { COPY_INPUT, sizeof(struct epoll_event) },
	[ARG_DATA_IN] = { COPY_BY_NEXT, 0 },
	[ARG_DATA_OUT] = { COPY_BY_RESULT, 0 },
	[ARG_IOVEC] = { COPY_IOVEC, 0 },
	[ARG_MESSAGE] = { COPY_MESSAGE, 0 },
};
/* clang-format on */

static const struct {
	const char *name;
	uint8_t flags;
} special_calls[] = {
	{ "execve", RULE_EXEC },
	{ "execveat", RULE_EXEC },
	{ "close", RULE_CLOSES | RULE_SENDS },
	{ "bind", RULE_READDRESSES },
	{ "listen", RULE_READDRESSES },
	{ "connect", RULE_READDRESSES | RULE_SENDS },
	{ "shutdown", RULE_SENDS },
	{ "sendmmsg", RULE_SENDS },
};

/* What the programs of waits need too, whether or not the call is recorded. */
static uint8_t rule_flags(const struct syscall_info *info)
{
	unsigned flags = (info->traits & TRAIT_FUTEX ? RULE_FUTEX : 0) |
			 (info->traits & TRAIT_NEW_FD ? RULE_NEW_FD : 0) |
			 (info->traits & TRAIT_WRITES ? RULE_SENDS : 0);
	for (size_t i = 0; info->name && i < ARRAY_SIZE(special_calls); i++)
		if (!strcmp(info->name, special_calls[i].name))
			flags |= special_calls[i].flags;
	return (uint8_t)flags;
}

static enum poll_method poll_method(const struct syscall_info *info)
{
	if (!(info->traits & TRAIT_IDLE))
		return POLL_NONE;
	return strstr(info->name, "epoll")    ? POLL_EPOLL
	       : strstr(info->name, "poll")   ? POLL_ARRAY
	       : strstr(info->name, "select") ? POLL_SETS
					      : POLL_NONE;
}

/* The kernel's trampolines for probes make these in the target's name. */
static bool is_probes_own(const struct syscall_info *info)
{
	return info->name && (!strcmp(info->name, "uretprobe") || !strcmp(info->name, "uprobe"));
}

static void rule_record(struct syscall_rule *rule, const struct syscall_info *info, bool with_data)
{
	int data = info->data_arg, detail = info->detail_arg;
	if (data >= 0 && info->args[data] == ARG_MESSAGE)
		detail = data;
	rule->flags |= RULE_RECORD;
	rule->path_arg = (uint8_t)(info->path_arg + 1);
	if (detail >= 0) {
		rule->detail_arg = (uint8_t)(detail + 1);
		rule->detail_method = copies[info->args[detail]].method;
		rule->detail_size = copies[info->args[detail]].size;
	}
	if (data >= 0 && with_data) {
		rule->data_arg = (uint8_t)(data + 1);
		rule->data_method = copies[info->args[data]].method;
	}
	if (rule->path_arg || rule->detail_arg || rule->data_arg)
		rule->flags |= RULE_COPIES;
}

static struct tracer_error *syscalls_prepare(struct collector *collector, void *state, bool *active)
{
	struct tracer_bpf *bpf = collector_bpf(collector);
	const struct recording *recording = collector_recording(collector);
	bool all = recording_wants(recording, "syscalls"),
	     mmap = recording_wants(recording, "mmap");
	struct syscall_selection selection = { 0 };
	TRY(syscall_select_listed(&selection, json_object_get(recording->options, "syscalls")));
	struct syscall_options options = {
		.data_limit = (uint32_t)recording_number(recording, "data"),
		.stacks = all && recording_flag(recording, "stacks"),
	};
	bpf->rodata->syscall_options = options;
	for (uint32_t native = 0; native < SYSCALL_RULE_COUNT; native++) {
		uint32_t nr = syscall_from_native(native);
		const struct syscall_info *info = syscall_info_or_opaque(nr);
		struct syscall_rule rule = { rule_flags(info),
					     .fd_arg = (uint8_t)(info->fd_arg + 1),
					     .poll_method = poll_method(info) };
		if ((all && syscall_selected(&selection, nr) && !is_probes_own(info)) ||
		    (mmap && mmap_family_op(nr) >= 0))
			rule_record(&rule, info, options.data_limit);
		rule.may_map_code = mmap_family_op(nr) == MMAP_OP_MMAP ||
				    mmap_family_op(nr) == MMAP_OP_MPROTECT;
		rule.never_thinned =
			mmap_family_op(nr) >= 0 || rule.flags & (RULE_EXEC | RULE_READDRESSES);
		bpf->rodata->syscall_rules[native] = rule;
	}
	*active = all || mmap;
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
	.prepare = syscalls_prepare,
	.stop = syscalls_stop,
};
REGISTER(sources, syscalls_source);
