#include "syscall/table.h"

#include <pthread.h>
#include <string.h>

#include "arch/arch.h"
#include "base/util.h"
#include "syscall/signatures.h"

/* Newer than Linux 6.1. All tables give new calls the same numbers. */
static const struct numbered_syscall recent_calls[] = {
	{ 451, "cachestat" },	      { 452, "fchmodat2" },
	{ 453, "map_shadow_stack" },  { 454, "futex_wake" },
	{ 455, "futex_wait" },	      { 456, "futex_requeue" },
	{ 457, "statmount" },	      { 458, "listmount" },
	{ 459, "lsm_get_self_attr" }, { 460, "lsm_set_self_attr" },
	{ 461, "lsm_list_modules" },  { 462, "mseal" },
	{ 463, "setxattrat" },	      { 464, "getxattrat" },
	{ 465, "listxattrat" },	      { 466, "removexattrat" },
	{ 467, "open_tree_attr" },    { 468, "file_getattr" },
	{ 469, "file_setattr" },      { 470, "listns" },
	{ 471, "rseq_slice_yield" },  { 0 },
};

/* The kernel's own codes for an interrupted call, which only a tracer sees. */
static const struct {
	int errnum;
	const char *name, *text;
} kernel_errors[] = {
	{ 512, "ERESTARTSYS", "Interrupted; restarts if SA_RESTART is set" },
	{ 513, "ERESTARTNOINTR", "Interrupted; restarts" },
	{ 514, "ERESTARTNOHAND", "Interrupted; restarts if no handler runs" },
	{ 516, "ERESTART_RESTARTBLOCK", "Interrupted; resumes if no handler runs" },
	{ 524, "ENOTSUPP", "Operation is not supported" },
};

struct named_signature {
	struct bytes name;
	const struct signature *signature;
};

static struct syscall_info table[SYSCALL_NR_LIMIT], unknown_call;
static pthread_once_t table_once = PTHREAD_ONCE_INIT;

static int compare_names(const void *left, const void *right)
{
	const struct named_signature *a = left, *b = right;
	if (a->name.size != b->name.size)
		return a->name.size < b->name.size ? -1 : 1;
	return memcmp(a->name.data, b->name.data, a->name.size);
}

static size_t signatures_sort(struct named_signature ret[static SYSCALL_ARCH_SPAN])
{
	size_t count = 0;
	for (const struct signature *row = syscall_signatures; row->names; row++) {
		for (const char *name = row->names; *name; name += *name == ' ') {
			size_t size = strcspn(name, " ");
			ret[count++] =
				(struct named_signature){ { (const void *)name, size }, row };
			name += size;
		}
	}
	qsort(ret, count, sizeof(*ret), compare_names);
	return count;
}

static void info_describe(struct syscall_info *info, const struct signature *signature)
{
	info->traits = signature->traits;
	info->path_arg = info->fd_arg = info->detail_arg = info->data_arg = -1;
	for (int i = 0; i < SYSCALL_ARG_LIMIT && signature->args[i]; i++) {
		uint8_t type = info->args[info->arg_count++] = signature->args[i];
		if (type == ARG_PATH && info->path_arg < 0)
			info->path_arg = i;
		else if (type >= ARG_PATH && type < ARG_DATA_IN && info->detail_arg < 0)
			info->detail_arg = i;
		else if (type >= ARG_DATA_IN && type <= ARG_MESSAGE)
			info->data_arg = i;
		if ((type == ARG_FD || type == ARG_DIRFD) && info->fd_arg < 0)
			info->fd_arg = i;
	}
}

/* The 32-bit entry lays these structures out differently, so they stay plain pointers. */
static void info_narrow(struct syscall_info *info)
{
	for (int i = 0; i < info->arg_count; i++) {
		uint8_t *type = &info->args[i];
		if (*type == ARG_TIMESPEC || *type == ARG_STAT || *type == ARG_IOVEC ||
		    *type == ARG_MESSAGE) {
			*type = ARG_PTR;
			info->detail_arg = info->detail_arg == i ? -1 : info->detail_arg;
			info->data_arg = info->data_arg == i ? -1 : info->data_arg;
		}
	}
}

static void table_name(const struct numbered_syscall *calls, uint32_t base)
{
	for (size_t i = 0; calls[i].name; i++)
		if (calls[i].nr < SYSCALL_NR_32BIT)
			table[base + calls[i].nr].name = calls[i].name;
}

static void table_build(void)
{
	static const struct signature opaque = {
		.args = { ARG_HEX, ARG_HEX, ARG_HEX, ARG_HEX, ARG_HEX, ARG_HEX },
	};
	info_describe(&unknown_call, &opaque);
	for (const struct arch *const *arch = architectures; *arch; arch++) {
		uint32_t base = (*arch)->syscall_base;
		table_name(recent_calls, base);
		table_name(recent_calls, base + SYSCALL_NR_32BIT);
		table_name((*arch)->syscalls, base);
		table_name((*arch)->syscalls_32bit, base + SYSCALL_NR_32BIT);
	}

	struct named_signature sorted[SYSCALL_ARCH_SPAN];
	size_t count = signatures_sort(sorted);
	for (uint32_t nr = 0; nr < SYSCALL_NR_LIMIT; nr++) {
		if (!table[nr].name)
			continue;
		struct named_signature key = { .name = bytes_of_string(table[nr].name) };
		const struct named_signature *found =
			bsearch(&key, sorted, count, sizeof(key), compare_names);
		info_describe(&table[nr], found ? found->signature : &opaque);
		if (nr & SYSCALL_NR_32BIT)
			info_narrow(&table[nr]);
	}
}

const struct syscall_info *syscall_info(uint32_t nr)
{
	pthread_once(&table_once, table_build);
	return nr < SYSCALL_NR_LIMIT && table[nr].name ? &table[nr] : NULL;
}

const struct syscall_info *syscall_info_or_opaque(uint32_t nr)
{
	const struct syscall_info *info = syscall_info(nr);
	return info ? info : &unknown_call;
}

const struct arch *syscall_arch(uint32_t nr)
{
	const struct arch *const *arch = architectures;
	while (*arch && nr - (*arch)->syscall_base >= SYSCALL_ARCH_SPAN)
		arch++;
	return *arch;
}

uint32_t syscall_from_native(uint32_t nr)
{
	if (nr < SYSCALL_ARCH_SPAN)
		return arch_native()->syscall_base + nr;
	return syscall_arch(nr) ? SYSCALL_ARCH_SPAN : nr;
}

const char *syscall_name(uint32_t nr, char buffer[static SYSCALL_NAME_SIZE])
{
	const struct syscall_info *info = syscall_info(nr);
	if (info)
		return info->name;
	snprintf(buffer, SYSCALL_NAME_SIZE, "syscall_%u",
		 syscall_arch(nr) ? nr % SYSCALL_NR_32BIT : nr);
	return buffer;
}

int syscall_number(const char *name, bool is_32bit)
{
	int base = (int)arch_native()->syscall_base + (is_32bit ? SYSCALL_NR_32BIT : 0);
	for (int nr = base; nr < base + SYSCALL_NR_32BIT; nr++) {
		const struct syscall_info *info = syscall_info((uint32_t)nr);
		if (info && !strcmp(info->name, name))
			return nr;
	}
	return -1;
}

const char *errno_name(int errnum)
{
	for (size_t i = 0; i < ARRAY_SIZE(kernel_errors); i++)
		if (kernel_errors[i].errnum == errnum)
			return kernel_errors[i].name;
	return strerrorname_np(errnum);
}

const char *errno_text(int errnum)
{
	for (size_t i = 0; i < ARRAY_SIZE(kernel_errors); i++)
		if (kernel_errors[i].errnum == errnum)
			return kernel_errors[i].text;
	return strerrordesc_np(errnum);
}
