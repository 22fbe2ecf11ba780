#include "analysis/latency/reasons.h"

#include "analysis/code.h"
#include "syscall/table.h"

const char *reason_name(enum reason reason)
{
	static const char *const names[REASON_COUNT] = {
		[REASON_CPU] = "cpu",
		[REASON_THROTTLE] = "throttled",
		[REASON_DISK_READ] = "disk read",
		[REASON_DISK_WRITE] = "disk write",
		[REASON_DISK_SYNC] = "disk sync",
		[REASON_PAGE_FAULT] = "page fault",
		[REASON_DISK_OTHER] = "disk",
		[REASON_RECLAIM] = "reclaim",
		[REASON_SWAP] = "swap",
		[REASON_REFAULT] = "refault",
		[REASON_MEMORY_STALL] = "memory stall",
		[REASON_OOM_KILL] = "oom kill",
		[REASON_FLOCK] = "flock",
		[REASON_POSIX_LOCK] = "POSIX lock",
		[REASON_OFD_LOCK] = "OFD lock",
		[REASON_RETRANSMIT] = "retransmit",
		[REASON_SYN_RETRANSMIT] = "SYN retransmit",
		[REASON_ACCEPT_QUEUE] = "accept queue",
	};
	return names[reason];
}

struct party party_of(uint64_t type, uint64_t pid, uint64_t comm)
{
	if (type == PARTY_TARGET || type == PARTY_TASK)
		return (struct party){ type, (uint32_t)pid, (uint32_t)comm };
	return (struct party){ type <= PARTY_NOBODY ? type : PARTY_UNKNOWN };
}

const char *party_name(const struct tracer_reader *reader, const struct party *party,
		       enum reason reason)
{
	switch (party->type) {
	case PARTY_UNKNOWN:
		return NULL;
	case PARTY_OTHER:
		return "[other]";
	case PARTY_NOBODY:
		return reason == REASON_CPU ? "[idle]" : "[ended]";
	default:
		return reader_string(reader, party->comm);
	}
}

static bool syscall_is(uint32_t syscall, const char *const *names)
{
	const struct syscall_info *info = syscall_info(syscall - 1);
	for (; info && *names; names++)
		if (!strcmp(info->name, *names))
			return true;
	return false;
}

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

bool syscall_is_pause(uint32_t syscall)
{
	return syscall_has(syscall - 1, TRAIT_SLEEP) ||
	       syscall_is(syscall, NAMES("select", "pselect6"));
}

bool syscall_locks_files(uint32_t syscall)
{
	return syscall_is(syscall, NAMES("flock", "fcntl", "fcntl64"));
}

static bool stack_has(const struct tracer_reader *reader, uint32_t stack, const char *const *names)
{
	return stack_match(reader, stack, names) >= 0;
}

static enum reason disk_reason(uint32_t syscall)
{
	if (!syscall)
		return REASON_PAGE_FAULT;
	/* What sendfile() waits for is its source. */
	if (syscall_has(syscall - 1, TRAIT_READS) ||
	    syscall_is(syscall, NAMES("sendfile", "sendfile64", "readahead")))
		return REASON_DISK_READ;
	return syscall_has(syscall - 1, TRAIT_WRITES) ? REASON_DISK_WRITE : REASON_DISK_OTHER;
}

enum reason reason_of_wait(const struct tracer_reader *reader, struct blocking blocking,
			   uint32_t syscall, uint32_t stack, uint32_t file)
{
	if (blocking.seen && !blocking.uninterruptible)
		return REASON_NONE;
	if (blocking.waits_for & WAITS_IN_RECLAIM)
		return REASON_RECLAIM;
	bool io = blocking.waits_for & WAITS_FOR_IO, memory = blocking.waits_for & WAITS_FOR_MEMORY;
	bool anonymous = !syscall && reader_string(reader, file)[0] == '[';
	if ((io && anonymous) || stack_has(reader, stack, NAMES("do_swap_page", "shmem_swapin*")))
		return REASON_SWAP;
	if (memory && io)
		return REASON_REFAULT;
	if (memory ||
	    stack_has(reader, stack,
		      NAMES("mem_cgroup_handle_over_high", "__mem_cgroup_handle_over_high")))
		return REASON_MEMORY_STALL;
	if (syscall_is(syscall,
		       NAMES("fsync", "fdatasync", "sync", "syncfs", "sync_file_range", "msync")))
		return REASON_DISK_SYNC;
	/* The kernel does not count a wait for a journal as one for I/O. */
	if (io || stack_has(reader, stack,
			    NAMES("jbd2_log_wait_commit", "wait_transaction_locked", "xlog_wait*",
				  "xlog_grant_head_wait", "xfs_buf_iowait", "wait_log_commit",
				  "folio_wait_bit*", "__wait_on_buffer", "balance_dirty_pages")))
		return disk_reason(syscall);
	return REASON_NONE;
}
