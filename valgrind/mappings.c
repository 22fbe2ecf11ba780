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

static void range_send(Addr start, SizeT size, UWord flags)
{
	const NSegment *segment = VG_(am_find_nsegment)(start);
	if (segment && segment->kind & PROGRAM_SEGMENTS)
		segment_send(segment, start, size ? VG_PGROUNDUP(start + size) : segment->end + 1,
			     flags);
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
		if (segment->end + 1 != stack_end &&
		    !(path && VG_(strstr)(path, INSN_TOOL_NAME "-amd64")))
			range_send(starts[i], 0, VKI_MAP_PRIVATE);
	}
	VG_(free)(starts);
	/* All that it may grow to, since it grows without a system call. */
	region_send(VG_PGROUNDDN(stack_end - VG_(thread_get_stack_size)(thread)), stack_end,
		    "[stack]");
}

static void change_send(struct event_mmap change)
{
	event_send(EVENT_mmap, &change, sizeof(change), NULL, NULL);
}

void mappings_after_syscall(UInt nr, const UWord *args, UWord result)
{
	switch (nr) {
	case __NR_mmap:
		range_send(result, args[1], args[3] & (VKI_MAP_SHARED | VKI_MAP_PRIVATE));
		change_send((struct event_mmap){ MMAP_OP_MMAP, result, args[1], args[2], args[3], 0,
						 0 });
		break;
	case __NR_munmap:
		change_send((struct event_mmap){
			.op = MMAP_OP_MUNMAP, .addr = args[0], .size = args[1] });
		break;
	case __NR_mremap:
		change_send((struct event_mmap){ MMAP_OP_MREMAP, result, args[2], 0, args[3],
						 args[0], args[1] });
		break;
	case __NR_mprotect:
		change_send((struct event_mmap){ MMAP_OP_MPROTECT, args[0], args[1], args[2], 0, 0,
						 0 });
		break;
	case __NR_shmat:
		range_send(result, 0, VKI_MAP_SHARED);
		break;
	case __NR_brk:
		/* A program's first call asks where the break is. */
		heap_start = heap_start ?: VG_PGROUNDDN(result);
		region_send(heap_start, VG_PGROUNDUP(result), "[heap]");
		change_send((struct event_mmap){ .op = MMAP_OP_BRK, .addr = result });
		break;
	default:
		break;
	}
}
