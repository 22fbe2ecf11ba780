#include "syscall/decode.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/wait.h>

#include "arch/arch.h"
#include "base/cursor.h"
#include "base/util.h"
#include "syscall/constants.h"
#include "text/safe.h"

#define STAT_SIZE_OFFSET 48

struct call {
	const struct arch *arch; /* NULL for a call that is in no table. */
	const struct tracer_event *event;
	const struct syscall_info *info;
	const __u64 *args;
	const char *file;
	bool succeeded;
};

static void string_put(struct buf *out, struct bytes text)
{
	text_put(out, "\"");
	text_put_escaping(out, text, "\"\\");
	text_put(out, "\"");
}

static void pointer_put(struct buf *out, uint64_t pointer)
{
	if (pointer)
		text_put_address(out, pointer);
	else
		text_put(out, "NULL");
}

static void file_put(struct buf *out, const char *file)
{
	if (!file[0])
		return;
	text_put(out, "<");
	text_put_terminal(out, bytes_of_string(file));
	text_put(out, ">");
}

static void unix_path_put(struct buf *out, struct bytes path)
{
	if (!path.size)
		return;
	text_put(out, ", sun_path=");
	if (path.data[0]) {
		path.size = strnlen((const char *)path.data, path.size);
	} else {
		text_put(out, "@");
		path = (struct bytes){ path.data + 1, path.size - 1 };
	}
	string_put(out, path);
}

void socket_address_put(struct buf *out, struct bytes address)
{
	struct cursor cur = cursor_of(address);
	uint16_t family = cursor_u16(&cur);
	text_put(out, "{sa_family=");
	constant_put(out, ARG_DOMAIN, family);
	if (family == AF_UNIX) {
		unix_path_put(out, cursor_take(&cur, cursor_left(&cur)));
	} else if (family == AF_INET || family == AF_INET6) {
		unsigned port = ntohs(cursor_u16(&cur));
		cursor_take(&cur, family == AF_INET6 ? sizeof(uint32_t) : 0); /* The flow label. */
		struct bytes host = cursor_take(&cur, family == AF_INET6 ? 16 : 4);
		char text[INET6_ADDRSTRLEN];
		if (!cur.failed && inet_ntop(family, host.data, text, sizeof(text)))
			buf_printf(out, ", addr=\"%s\", port=%u", text, port);
	}
	text_put(out, "}");
}

static void wait_status_put(struct buf *out, int status)
{
	if (WIFEXITED(status)) {
		buf_printf(out, "[exited %d]", WEXITSTATUS(status));
	} else if (WIFCONTINUED(status)) {
		text_put(out, "[continued]");
	} else {
		text_put(out, WIFSTOPPED(status) ? "[stopped by " : "[killed by ");
		constant_put_signal(out, WIFSTOPPED(status) ? WSTOPSIG(status) : WTERMSIG(status));
		text_put(out, "]");
	}
}

static void stat_put(struct buf *out, const struct arch *arch, struct bytes detail)
{
	struct cursor mode = cursor_of(detail), size = mode;
	cursor_take(&mode, arch->stat_mode_offset);
	cursor_take(&size, STAT_SIZE_OFFSET);
	text_put(out, "{st_mode=");
	constant_put_file_mode(out, cursor_u32(&mode));
	buf_printf(out, ", st_size=%lld, ...}", (long long)cursor_u64(&size));
}

static void detail_put(struct buf *out, const struct arch *arch, enum syscall_arg type,
		       struct bytes detail)
{
	struct cursor cur = cursor_of(detail);
	switch (type) {
	case ARG_ADDRESS_IN:
	case ARG_ADDRESS_OUT:
		socket_address_put(out, detail);
		break;
	case ARG_TIMESPEC:
		buf_printf(out, "{tv_sec=%lld", (long long)cursor_u64(&cur));
		buf_printf(out, ", tv_nsec=%lld}", (long long)cursor_u64(&cur));
		break;
	case ARG_FD_PAIR:
		buf_printf(out, "[%d", (int)cursor_u32(&cur));
		buf_printf(out, ", %d]", (int)cursor_u32(&cur));
		break;
	case ARG_WAIT_STATUS:
		wait_status_put(out, (int)cursor_u32(&cur));
		break;
	case ARG_STAT:
		stat_put(out, arch, detail);
		break;
	case ARG_CLONE_ARGS:
		text_put(out, "{flags=");
		constant_put(out, ARG_CLONE_FLAGS, cursor_u64(&cur));
		text_put(out, ", ...}");
		break;
	case ARG_EPOLL_EVENT:
		text_put(out, "{events=");
		constant_put_epoll_events(out, cursor_u32(&cur));
		cursor_take(&cur, cursor_left(&cur) % sizeof(uint64_t)); /* Only x86 packs it. */
		buf_printf(out, ", data=%#llx}", (unsigned long long)cursor_u64(&cur));
		break;
	default:
		string_put(out, detail);
	}
}

static void data_put(struct buf *out, const struct call *call, int index)
{
	const struct event_syscall *syscall = &call->event->syscall;
	struct bytes data = event_bytes(call->event, syscall->data);
	struct bytes address = event_bytes(call->event, syscall->detail);
	bool addressed = call->info->args[index] == ARG_MESSAGE && address.size;
	if (addressed) {
		text_put(out, "{msg_name=");
		socket_address_put(out, address);
		text_put(out, ", ");
	}
	if (data.size) {
		uint64_t whole = call->info->args[index] == ARG_DATA_IN ? call->args[index + 1]
									: syscall->ret;
		string_put(out, data);
		text_put(out, data.size < whole ? "..." : "");
	} else if (addressed) {
		text_put(out, "...");
	} else {
		pointer_put(out, call->args[index]);
	}
	text_put(out, addressed ? "}" : "");
}

static void memory_put(struct buf *out, const struct call *call, int index)
{
	const struct event_syscall *syscall = &call->event->syscall;
	struct bytes recorded = bytes_of_string("");
	if (index == call->info->path_arg)
		recorded = event_bytes(call->event, syscall->path);
	else if (index == call->info->detail_arg)
		recorded = event_bytes(call->event, syscall->detail);
	/* An empty path and an unreadable one are both recorded as nothing. */
	bool empty = index == call->info->path_arg && call->args[index] &&
		     !(syscall->flags & SYSCALL_BEGAN_EARLIER) &&
		     (call->succeeded || syscall->ret == (uint64_t)-ENOENT);
	if (recorded.size || empty)
		detail_put(out, call->arch, call->info->args[index], recorded);
	else
		pointer_put(out, call->args[index]);
}

static uint32_t open_flags_of(const struct call *call, int index)
{
	uint32_t flags = (uint32_t)call->args[index];
	return call->arch->open_flags_as_generic ? call->arch->open_flags_as_generic(flags) : flags;
}

/* The type of an argument whose meaning depends on an earlier one; ARG_NONE if it is unused. */
static enum syscall_arg arg_type(const struct call *call, int index)
{
	enum syscall_arg type = call->info->args[index];
	enum syscall_arg before = index ? call->info->args[index - 1] : ARG_NONE;
	uint32_t previous = index ? (uint32_t)call->args[index - 1] : 0;
	if (type == ARG_MODE && before == ARG_OPEN_FLAGS && !(previous & O_CREAT) &&
	    (open_flags_of(call, index - 1) & GENERIC_O_TMPFILE) != GENERIC_O_TMPFILE)
		return ARG_NONE;
	if (before == ARG_FCNTL && (previous == F_GETFD || previous == F_GETFL))
		return ARG_NONE;
	if (before == ARG_FCNTL && (previous == F_DUPFD || previous == F_DUPFD_CLOEXEC))
		return ARG_INT;
	if (before == ARG_FCNTL && previous == F_SETFL)
		return ARG_OPEN_FLAGS;
	if (type == ARG_PROTOCOL && call->args[0] != AF_INET && call->args[0] != AF_INET6)
		return ARG_INT;
	if (call->info->args[1] != ARG_FUTEX_OP)
		return type;
	switch (call->args[1] & FUTEX_CMD_MASK) {
	case FUTEX_WAKE:
		return index < 3 ? type : ARG_NONE;
	case FUTEX_WAIT:
		return index < 4 ? type : ARG_NONE;
	case FUTEX_WAIT_BITSET:
		return index != 4 ? type : ARG_NONE;
	default:
		return type;
	}
}

static void arg_put(struct buf *out, const struct call *call, int index, enum syscall_arg type)
{
	uint64_t value = call->args[index];
	if (type == ARG_DIRFD && (int)value == AT_FDCWD) {
		text_put(out, "AT_FDCWD");
	} else if (type == ARG_INT || type == ARG_FD || type == ARG_DIRFD) {
		text_put_signed(out, (int)value);
		file_put(out, index == call->info->fd_arg ? call->file : "");
	} else if (type == ARG_UINT || type == ARG_SIZE) {
		text_put_decimal(out, type == ARG_UINT ? (uint32_t)value : value);
	} else if (type == ARG_LONG) {
		text_put_signed(out, (int64_t)value);
	} else if (type == ARG_HEX) {
		buf_printf(out, "%#llx", (unsigned long long)value);
	} else if (type == ARG_PTR) {
		pointer_put(out, value);
	} else if (type == ARG_MODE) {
		constant_put_file_mode(out, value);
	} else if (type == ARG_OPEN_FLAGS || type == ARG_FD_FLAGS) {
		constant_put(out, type, open_flags_of(call, index));
	} else if (type == ARG_SIGNAL) {
		constant_put_signal(out, value);
	} else if (type == ARG_SOCKET_OPTION) {
		constant_put_socket_option(out, call->args[index - 1], value);
	} else if (index == call->info->data_arg) {
		data_put(out, call, index);
	} else if (type >= ARG_PATH && type <= ARG_MESSAGE) {
		memory_put(out, call, index);
	} else {
		constant_put(out, type, value);
	}
}

static void result_put(struct buf *out, const struct call *call, const char *new_file)
{
	const struct event_syscall *syscall = &call->event->syscall;
	if (syscall->flags & SYSCALL_UNFINISHED) {
		text_put(out, "? (unfinished)");
	} else if (syscall->flags & SYSCALL_NO_RETURN) {
		text_put(out, "?");
	} else if (!call->succeeded) {
		int errnum = (int)-syscall->ret;
		if (errno_name(errnum))
			buf_printf(out, "-1 %s (%s)", errno_name(errnum), errno_text(errnum));
		else
			buf_printf(out, "-1 (errno %d)", errnum);
	} else if (call->info->traits & TRAIT_ADDRESS) {
		text_put_address(out, syscall->ret);
	} else {
		text_put_signed(out, (int64_t)syscall->ret);
		file_put(out, new_file);
	}
}

void syscall_put(struct buf *out, const struct tracer_event *event, const char *file,
		 const char *new_file)
{
	const struct event_syscall *syscall = &event->syscall;
	const __u64 args[SYSCALL_ARG_LIMIT] = { syscall->arg0, syscall->arg1, syscall->arg2,
						syscall->arg3, syscall->arg4, syscall->arg5 };
	const struct call call = {
		.arch = syscall_arch((uint32_t)syscall->nr),
		.event = event,
		.info = syscall_info_or_opaque((uint32_t)syscall->nr),
		.args = args,
		.file = file,
		.succeeded = !syscall_failed(syscall->ret),
	};
	char buffer[SYSCALL_NAME_SIZE];
	text_put(out, syscall_name((uint32_t)syscall->nr, buffer));
	text_put(out, "(");
	for (int i = 0; i < call.info->arg_count; i++) {
		enum syscall_arg type = arg_type(&call, i);
		if (type == ARG_NONE)
			continue;
		text_put(out, i ? ", " : "");
		arg_put(out, &call, i, type);
	}
	text_put(out, ") = ");
	result_put(out, &call, new_file);
}
