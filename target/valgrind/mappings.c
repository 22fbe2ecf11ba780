// SPDX-License-Identifier: GPL-2.0-or-later
/* The program's own mappings, from Valgrind's account of the address space. */
#include "tool.h"

#include <pub_tool_aspacehl.h>

#define PROGRAM_SEGMENTS (SkAnonC | SkFileC | SkShmC)

static Addr heap_start;

static void mapping_send(struct event_mapping mapping, const HChar *path)
{
	event_send(EVENT_mapping, &mapping, sizeof(mapping), (__u64 *[2]){ &mapping.path },
		   (struct bytes[2]){ { (const UChar *)path, VG_(strlen)(path) } });
}

static void region_send(Addr start, Addr end, const HChar *name)
{
	struct event_mapping mapping = { .start = start,
					 .size = end - start,
					 .prot = VKI_PROT_READ | VKI_PROT_WRITE,
					 .flags = VKI_MAP_PRIVATE };
	if (end > start)
		mapping_send(mapping, name);
}

static void segment_send(const NSegment *segment, Addr start, Addr end, UWord flags)
{
	Bool file = segment->kind == SkFileC;
	struct event_mapping mapping = {
		.start = start,
		.size = end - start,
		.offset = file ? (__u64)segment->offset + (start - segment->start) : 0,
		.prot = (segment->hasR ? VKI_PROT_READ : 0) | (segment->hasW ? VKI_PROT_WRITE : 0) |
			(segment->hasX ? VKI_PROT_EXEC : 0),
		.flags = flags,
		.inode = file ? segment->ino : 0,
	};
	mapping_send(mapping, (file ? VG_(am_get_filename)(segment) : NULL) ?: "");
}

/* A size of 0 stands for the rest of the segment. */
static void range_send(Addr start, SizeT size, UWord flags)
{
	Addr end = VG_PGROUNDUP(start + size);
	const NSegment *segment;
	do {
		if (!(segment = VG_(am_find_nsegment)(start)))
			return;
		Addr next = size && end <= segment->end ? end : segment->end + 1;
		if (segment->kind & PROGRAM_SEGMENTS)
			segment_send(segment, start, next, flags);
		start = next;
	} while (start < end);
}

void mappings_report_all(ThreadId thread)
{
	Addr stack_end = VG_PGROUNDUP(VG_(thread_get_stack_max)(thread));
	Int count;
	Addr *starts = VG_(get_segment_starts)(PROGRAM_SEGMENTS, &count);
	for (Int i = 0; i < count; i++) {
		const NSegment *segment = VG_(am_find_nsegment)(starts[i]);
		const HChar *path = VG_(am_get_filename)(segment);
		/* Valgrind lends the program a page of its own code, to return from handlers by. */
		if (segment->end + 1 != stack_end && !(path && !VG_(strcmp)(path, tool_path())))
			range_send(starts[i], 0, VKI_MAP_PRIVATE);
	}
	VG_(free)(starts);
	/* All that it may grow to, since it grows without a system call. */
	region_send(VG_PGROUNDDN(stack_end - VG_(thread_get_stack_size)(thread)), stack_end,
		    "[stack]");
}

void mappings_after_syscall(UInt nr, const UWord *args, UWord result)
{
	struct event_mmap change = { .addr = result, .size = args[1], .prot = args[2] };
	UWord flags = VKI_MAP_PRIVATE;
	switch (nr) {
	case __NR_mmap:
		change.op = MMAP_OP_MMAP;
		change.flags = args[3];
		flags = args[3] & (VKI_MAP_SHARED | VKI_MAP_PRIVATE);
		break;
	case __NR_munmap:
		change = (struct event_mmap){ .op = MMAP_OP_MUNMAP,
					      .addr = args[0],
					      .size = args[1] };
		break;
	case __NR_mremap:
		change = (struct event_mmap){ .op = MMAP_OP_MREMAP,
					      .addr = result,
					      .size = args[2],
					      .flags = args[3],
					      .old_addr = args[0],
					      .old_size = args[1] };
		break;
	case __NR_mprotect:
		change.op = MMAP_OP_MPROTECT;
		change.addr = args[0];
		break;
	case __NR_brk:
		change = (struct event_mmap){ .op = MMAP_OP_BRK, .addr = result };
		/* A program's first call asks where the break is. */
		heap_start = heap_start ?: VG_PGROUNDDN(result);
		region_send(heap_start, VG_PGROUNDUP(result), "[heap]");
		break;
	case __NR_shmat:
		return range_send(result, 0, VKI_MAP_SHARED);
	default:
		return;
	}
	event_send(EVENT_mmap, &change, sizeof(change), NULL, NULL);
	if (change.size && (change.op == MMAP_OP_MMAP || change.op == MMAP_OP_MPROTECT))
		range_send(change.addr, change.size, flags);
}
