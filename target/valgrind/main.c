// SPDX-License-Identifier: GPL-2.0-or-later
#include "tool.h"

#include <pub_tool_libcfile.h>

#define ARENA_SIZE (1u << 20)

/* Blocks lie side by side, so that the packer's loop touches few cache lines. */
static void *allocate(size_t size)
{
	static char *next, *end;
	size = (size + 7) & ~(size_t)7;
	if (size > (size_t)(end - next)) {
		next = VG_(calloc)("tracer.blocks", 1, ARENA_SIZE);
		end = next + ARENA_SIZE;
	}
	next += size;
	return next - size;
}

static Bool option_parse(const HChar *arg)
{
	return VG_INT_CLO(arg, "--ring", tool.ring_fd) ||
	       VG_INT_CLO(arg, "--every", tool.packer.every) ||
	       VG_INT_CLO(arg, "--max-insns", tool.packer.insns_left) ||
	       VG_INT_CLO(arg, "--starts", tool.starts) ||
	       VG_INT_CLO(arg, "--exec-time", tool.exec_time) ||
	       VG_STR_CLO(arg, "--within", tool.within) ||
	       VG_STR_CLO(arg, "--entries", tool.entries) ||
	       VG_BOOL_CLO(arg, "--children", tool.children) ||
	       VG_BOOL_CLO(arg, "--paused", tool.paused);
}

static void option_usage(void)
{
	VG_(printf)("    This tool is run by `tracectl record -e insn`.\n");
}

/* The descriptor moves among Valgrind's own, which the program can neither see nor close. */
static void ring_open(void)
{
	struct user_ring_shape shape = INSN_RING_SHAPE;
	SysRes mapped = VG_(am_shared_mmap_file_float_valgrind)(
		user_ring_size(&shape), VKI_PROT_READ | VKI_PROT_WRITE, tool.ring_fd, 0);
	if (sr_isError(mapped)) {
		VG_(fmsg)("cannot map the ring; use `tracectl record -e insn` to run this tool\n");
		VG_(exit)(1);
	}
	tool.packer.producer.ring = (struct user_ring *)sr_Res(mapped);
	tool.packer.producer.patience_ns = ~0ULL;
	tool.ring_fd = VG_(safe_fd)(tool.ring_fd);
	option_pass_on("--ring", tool.ring_fd);
}

/*
 * Valgrind preloads a library that only its other tools need, and the loading would be in the
 * trace. The environment is on the program's stack by now, so the variable is cut down in place.
 */
static void preload_remove(void)
{
	HChar *list = VG_(getenv)("LD_PRELOAD");
	if (!list)
		return;
	const HChar *rest = VG_(strchr)(list, ':');
	const HChar *own = VG_(strstr)(list, "/vgpreload_core-");
	if (own && (!rest || own < rest))
		VG_(memmove)(list, rest ? rest + 1 : "", rest ? VG_(strlen)(rest) : 1);
}

static void translation_configure(void)
{
	VexControl *vex = &VG_(clo_vex_control);
	/* A step's instructions are consecutive, with any call or return last. */
	vex->guest_chase = tool.sampling;
	if (!tool.sampling)
		vex->iropt_unroll_thresh = 0;
	/* Until the program handles faults, only steps need a register at one: the ip. */
	vex->iropt_register_updates_default = VexRegUpdAllregsAtMemAccess;
	VG_(clo_px_file_backed) =
		tool.sampling ? VexRegUpdSpAtMemAccess : VexRegUpdUnwindregsAtMemAccess;
}

static void post_options(void)
{
	if (!tool.packer.every)
		tool.packer.every = 1;
	if (!tool.packer.insns_left)
		tool.packer.insns_left = ~0ULL;
	tool.sampling = tool.packer.every > 1 && !tool.within && tool.packer.insns_left == ~0ULL;
	tool.threads = VG_(calloc)("tracer.threads", VG_N_THREADS, sizeof(*tool.threads));
	tool.packer.allocate = allocate;
	ring_open();
	preload_remove();
	translation_configure();
	steps_init();
	process_init();
}

static void finish(Int status)
{
	process_end();
}

static void pre_options(void)
{
	VG_(details_name)("Tracer");
	VG_(details_version)(TRACER_VERSION);
	VG_(details_description)("exact instruction and memory traces");
	VG_(details_copyright_author)("GPL-2.0-or-later");
	VG_(details_bug_reports_to)("Tracer's maintainers");
	VG_(details_avg_translation_sizeB)(300);
	VG_(basic_tool_funcs)(post_options, instrument, finish);
	VG_(needs_command_line_options)(option_parse, option_usage, option_usage);
	tool.ring_fd = -1;
	tool.children = True;
}

VG_DETERMINE_INTERFACE_VERSION(pre_options)
