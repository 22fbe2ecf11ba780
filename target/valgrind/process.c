// SPDX-License-Identifier: GPL-2.0-or-later
/* The program's threads, system calls, signals and execs, as it sees them. */
#include "tool.h"

#include <pub_tool_clientstate.h>
#include <pub_tool_libcfile.h>

#include "wire/control_call.h"

#define PATH_LIMIT 4096
#define ARGV_LIMIT 16384
#define ELF_CLASS_OFFSET 4
#define FIRST_PID_NAMESPACE 0xeffffffc /* Its inode. */
#define NAMESPACE_MARKS ((1u << (32 - INSN_PID_BITS)) - 1)

static uint32_t namespace_mark;

/* As much of the program's string as can be read. */
static struct bytes program_string(const HChar *text)
{
	size_t size = 0;
	for (; text && size < PATH_LIMIT; size++) {
		Addr at = (Addr)text + size;
		Bool new_page = !size || at % VKI_PAGE_SIZE == 0;
		if ((new_page && !VG_(am_is_valid_for_client)(at, 1, VKI_PROT_READ)) || !text[size])
			break;
	}
	return (struct bytes){ (const UChar *)text, size };
}

static void syscall_send(UInt nr, const struct thread *thread, Long ret, unsigned flags)
{
	const UWord *args = thread->args;
	struct event_syscall call = {
		.nr = nr,
		.duration_ns = packer_now() - thread->syscall_time,
		.ret = (__u64)ret,
		.arg0 = args[0],
		.arg1 = args[1],
		.arg2 = args[2],
		.arg3 = args[3],
		.arg4 = args[4],
		.arg5 = args[5],
		.flags = flags,
	};
	if (thread->unseen <= 0 && (!tool.paused || tool.starts > 0))
		event_send(EVENT_syscall, &call, sizeof(call), (__u64 *[2]){ &call.path },
			   (struct bytes[2]){ program_string(thread->path) });
}

static void string_noticed(CorePart part, ThreadId id, const HChar *what, Addr text)
{
	if (part == Vg_CoreSysCall && !tool.threads[id].path)
		tool.threads[id].path = (const HChar *)text;
}

/* Valgrind has no 32-bit build of this tool, and refuses programs that gain privileges. */
static Bool can_host(const HChar *path)
{
	struct vg_stat status;
	UChar header[ELF_CLASS_OFFSET + 1] = { 0 };
	if (sr_isError(VG_(stat)(path, &status)) || !VKI_S_ISREG(status.mode))
		return True;
	if (status.mode & (VKI_S_ISUID | VKI_S_ISGID) ||
	    raw_syscall(__NR_getxattr, (long)path, (long)"security.capability", 0, 0) > 0)
		return False;
	Int fd = VG_(fd_open)(path, VKI_O_RDONLY, 0);
	if (fd < 0)
		return False;
	VG_(read)(fd, header, sizeof(header));
	VG_(close)(fd);
	return VG_(memcmp)(header, "\177ELF\1", sizeof(header)) != 0;
}

/* Once there is nothing more to record, the next program runs at full speed. */
static void exec_prepare(const struct thread *thread, const HChar *path)
{
	Bool readable = program_string(path).size;
	Bool hosted = !packer_finished(&tool.packer) && (!readable || can_host(path));
	VG_(clo_trace_children) = hosted;
	raw_syscall(__NR_fcntl, tool.ring_fd, VKI_F_SETFD, hosted ? 0 : VKI_FD_CLOEXEC, 0);
	option_pass_on("--starts", tool.starts);
	option_pass_on("--exec-time", (Long)thread->syscall_time);
	packer_send(&tool.packer, RAW_INSN_FLUSHED, NULL, 0);
}

static void retranslate(void)
{
	VG_(discard_translations)(0, ~0ULL >> 1, "tracer");
}

/* A handler that mends a fault and returns needs every register to be right at every access. */
static void sigaction_notice(UWord signal, UWord action)
{
	if ((signal != VKI_SIGSEGV && signal != VKI_SIGBUS) || !action ||
	    VG_(clo_px_file_backed) == VexRegUpdAllregsAtMemAccess)
		return;
	VG_(clo_px_file_backed) = VexRegUpdAllregsAtMemAccess;
	retranslate();
}

static void control_notice(UWord op)
{
	if (op == (CONTROL_MAGIC | CONTROL_START))
		tool.starts++;
	else if (op == (CONTROL_MAGIC | CONTROL_STOP) && tool.starts > 0)
		tool.starts--;
}

static void before_syscall(ThreadId id, UInt nr, UWord *args, UInt arg_count)
{
	struct thread *thread = &tool.threads[id];
	steps_settle(id);
	packer_flush(&tool.packer);
	VG_(memcpy)(thread->args, args, sizeof(thread->args));
	thread->path = NULL;
	thread->syscall_time = packer_now();
	if (!tool.finished && packer_finished(&tool.packer)) {
		tool.finished = True;
		retranslate();
	}
	if (nr == __NR_exit || nr == __NR_exit_group)
		syscall_send(nr, thread, 0, SYSCALL_NO_RETURN);
	else if (nr == __NR_execve || nr == __NR_execveat)
		exec_prepare(thread, (const HChar *)args[nr == __NR_execveat]);
	else if (nr == __NR_rt_sigaction)
		sigaction_notice(args[0], args[1]);
	else if (nr == __NR_prctl && args[0] == VKI_PR_SET_NAME)
		control_notice(args[2]);
}

static void after_syscall(ThreadId id, UInt nr, UWord *args, UInt arg_count, SysRes result)
{
	struct thread *thread = &tool.threads[id];
	packer_forget_frames(&tool.packer);
	/* The child of a fork made no call. */
	if (nr == __NR_exit || nr == __NR_exit_group || !thread->syscall_time)
		return;
	steps_settle(id);
	if (!sr_isError(result))
		mappings_after_syscall(nr, thread->args, sr_Res(result));
	syscall_send(nr, thread, sr_isError(result) ? -(Long)sr_Err(result) : (Long)sr_Res(result),
		     0);
}

static void handler_left(ThreadId id, Int signal)
{
	if (tool.threads[id].start == RUN_CONTINUES)
		tool.threads[id].start = RUN_AFTER_SIGNAL;
}

static void handler_entered(ThreadId id, Int signal, Bool alternate_stack)
{
	struct event_signal delivery = { .signal = (__u64)signal };
	steps_settle(id);
	event_send(EVENT_signal, &delivery, sizeof(delivery), NULL, NULL);
	handler_left(id, signal);
}

static size_t argument_append(UChar *argv, size_t size, const HChar *argument)
{
	size_t length = VG_(strlen)(argument) + 1;
	length = length < ARGV_LIMIT - size ? length : ARGV_LIMIT - size;
	VG_(memcpy)(argv + size, argument, length);
	return size + length;
}

/* Stands in for the exec that the kernel saw, which was of this tool. */
static void exec_report(struct thread *thread)
{
	static UChar argv[ARGV_LIMIT];
	const HChar *path = VG_(args_the_exename);
	size_t size = argument_append(argv, 0, path);
	for (Word i = 0; i < VG_(sizeXA)(VG_(args_for_client)); i++)
		size = argument_append(argv, size,
				       *(HChar **)VG_(indexXA)(VG_(args_for_client), i));

	struct event_exec exec = { 0 };
	event_send(EVENT_exec, &exec, sizeof(exec), (__u64 *[2]){ &exec.path, &exec.argv },
		   (struct bytes[2]){ { (const UChar *)path, VG_(strlen)(path) }, { argv, size } });
	const HChar *slash = VG_(strrchr)(path, '/');
	VG_(prctl)(VKI_PR_SET_NAME, (ULong)(slash ? slash + 1 : path), 0, 0, 0);
	thread->syscall_time = tool.exec_time;
	thread->path = path;
	if (tool.exec_time)
		syscall_send(__NR_execve, thread, 0, 0);
}

/* Gives the running thread's id. Where the daemon may number it otherwise, the kernel tells it. */
static uint32_t thread_introduce(void)
{
	uint32_t tid = (uint32_t)VG_(gettid)() | namespace_mark;
	HChar name[VKI_TASK_COMM_LEN];
	if (namespace_mark && !VG_(prctl)(VKI_PR_GET_NAME, (ULong)name, 0, 0, 0))
		raw_syscall(__NR_prctl, VKI_PR_SET_NAME, (long)name, CONTROL_MAGIC | CONTROL_HELLO,
			    (long)((uint64_t)tool.packer.pid << 32 | tid));
	return tid;
}

static void thread_starts(ThreadId id)
{
	static Bool announced;
	tool.threads[id] = (struct thread){ .tid = thread_introduce() };
	if (announced)
		return;
	announced = True;
	exec_report(&tool.threads[id]);
	mappings_report_all(id);
}

/* The kernel shows frame numbers only to root, and zeros to everyone else. */
static Int pagemap_open(void)
{
	Int fd = VG_(geteuid)() ? -1 : VG_(fd_open)("/proc/self/pagemap", VKI_O_RDONLY, 0);
	return fd < 0 ? -1 : VG_(safe_fd)(fd);
}

static void process_begin(void)
{
	tool.packer.pagemap_fd = pagemap_open();
	tool.packer.producer.tid = (uint32_t)VG_(getpid)();
	struct vg_stat status;
	if (!sr_isError(VG_(stat)("/proc/self/ns/pid", &status)) &&
	    status.ino != FIRST_PID_NAMESPACE)
		namespace_mark = (uint32_t)(status.ino % NAMESPACE_MARKS + 1) << INSN_PID_BITS;
	packer_restart(&tool.packer, tool.packer.producer.tid | namespace_mark);
}

static void child_begins(ThreadId id)
{
	if (tool.packer.pagemap_fd >= 0)
		VG_(close)(tool.packer.pagemap_fd);
	process_begin();
	if (!tool.children)
		packer_mute(&tool.packer);
	tool.threads[id].tid = thread_introduce();
	tool.threads[id].syscall_time = 0;
}

void process_end(void)
{
	packer_send(&tool.packer, RAW_INSN_FLUSHED, NULL, 0);
}

void process_init(void)
{
	process_begin();
	VG_(needs_syscall_wrapper)(before_syscall, after_syscall);
	VG_(track_pre_mem_read_asciiz)(string_noticed);
	VG_(track_pre_deliver_signal)(handler_entered);
	VG_(track_post_deliver_signal)(handler_left);
	VG_(track_pre_thread_first_insn)(thread_starts);
	VG_(atfork)(NULL, NULL, child_begins);
}
