/* The unwinder, on this very process: at every instruction of some calls, and on damaged input. */
#include <execinfo.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "arch/x86_64/parts.h"
#include "tests/unit/unit.h"
#include "unwind/step.h"
#include "unwind/unwinder.h"

#define STEP_LIMIT 4000
#define STACK_COPY_SIZE (16 * KIB)
#define TRAP_FLAG 0x100

extern void *__libc_stack_end; /* NOLINT(bugprone-reserved-identifier) */

struct stop {
	struct stack_snapshot snapshot;
	struct stack_piece piece;
	unsigned char stack[STACK_COPY_SIZE];
};

static struct stop *stops;
static volatile size_t stop_count;
static volatile bool stepping;

/* By a system call, since sanitizers forbid reading a stack's padding. */
static void on_step(int signal, siginfo_t *info, void *context)
{
	static const int order[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
				     REG_RBP, REG_RSP, REG_R8,	REG_R9,	 REG_R10, REG_R11,
				     REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP };
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	if (!stepping || stop_count == STEP_LIMIT) {
		registers[REG_EFL] &= ~TRAP_FLAG;
		return;
	}
	registers[REG_EFL] |= TRAP_FLAG;
	struct stop *stop = &stops[stop_count++];
	for (size_t i = 0; i < ARRAY_SIZE(order); i++)
		stop->snapshot.registers[i] = (uint64_t)registers[order[i]];
	uint64_t sp = stop->snapshot.registers[arch_native()->abi->sp];
	size_t size = MIN((uintptr_t)__libc_stack_end - sp, STACK_COPY_SIZE);
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	process_vm_readv(getpid(), &(struct iovec){ stop->stack, size }, 1,
			 &(struct iovec){ (void *)sp, size }, 1, 0);
	stop->piece = (struct stack_piece){ sp, { stop->stack, size } };
	stop->snapshot.pieces = &stop->piece;
	stop->snapshot.piece_count = 1;
	stop->snapshot.abi = &abi_x86_64;
}

/* A function with a frame pointer, and a leaf without one. No table covers either. */
__asm__(".text\n"
	"framed: push %rbp; mov %rsp, %rbp; sub $32, %rsp; call frameless; leave; ret\n"
	"frameless: nop; nop; ret\n");
void framed(void);

/*
 * A frame as Go made them before 1.21, which no table covers. Its second call finds the first one's
 * return address left on top of the stack.
 */
__asm__(".text\n"
	"old_go: sub $24, %rsp; mov %rbp, 16(%rsp); lea 16(%rsp), %rbp; nop\n"
	"	mov 16(%rsp), %rbp; add $24, %rsp; ret\n"
	"call_old_go_twice: .cfi_startproc\n"
	"	sub $24, %rsp; .cfi_adjust_cfa_offset 24; call old_go\n"
	"	add $24, %rsp; .cfi_adjust_cfa_offset -24; call old_go; ret; .cfi_endproc\n");
void call_old_go_twice(void);

static void *callers[64];
static int caller_count;

/* The first call of a library function goes through the PLT into the dynamic linker. */
__attribute__((noinline)) static void step_through_calls(void)
{
	stops = calloc(STEP_LIMIT, sizeof(*stops));
	caller_count = backtrace(callers, ARRAY_SIZE(callers));
	sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = on_step, .sa_flags = SA_SIGINFO },
		  NULL);
	stepping = true;
	__asm__ volatile("int3");
	framed();
	call_old_go_twice();
	struct timespec now;
	timespec_get(&now, TIME_UTC);
	stepping = false;
}

struct self {
	struct model model;
	struct inspector *inspector;
	struct code_map *code;
	struct unwinder *unwinder;
	const struct process *process;
};

static void self_init(struct self *self)
{
	ck_assert_ok(inspector_create_local(&(struct local_options){ .same_boot = true },
					    &(struct inspector_options){ 0 }, &self->inspector));
	ck_assert_ok(code_map_create(self->inspector, &self->code));
	ck_assert_ok(unwinder_create(self->code, &self->unwinder));
	scoped_file *maps = fopen("/proc/self/maps", "re");
	for (char line[4096]; fgets(line, sizeof(line), maps);) {
		struct tracer_event event = { .kind = EVENT_mapping, .pid = 1, .tid = 1 };
		char *rest, *path = strpbrk(line, "/[") ?: "";
		event.mapping.start = strtoull(line, &rest, 16);
		event.mapping.size = strtoull(rest + 1, &rest, 16) - event.mapping.start;
		event.mapping.prot = rest[3] == 'x' ? PROT_EXEC : PROT_READ;
		event.mapping.offset = strtoull(rest + 6, NULL, 16);
		event.mapping.path = field_span(0, strcspn(path, "\n"));
		event.heap = (unsigned char *)path;
		ck_assert_ok(model_apply(&self->model, &event));
	}
	self->process = model_process(&self->model, 1);
}

static void self_deinit(struct self *self)
{
	unwinder_destroy(self->unwinder);
	code_map_destroy(self->code);
	inspector_destroy(self->inspector);
	model_deinit(&self->model);
	free(take_ptr(stops));
}

/* Whether the walk ends with the callers of step_through_calls() that libgcc's unwinder found. */
static bool ends_with_callers(struct self *self, const struct unwound_frame *frames, size_t count)
{
	/* Sanitizers put a frame of their own under backtrace(). */
	for (int i = 1; i <= caller_count - 2; i++) {
		struct unwound_frame expected =
			unwinder_frame(self->code, self->process,
				       (uintptr_t)callers[caller_count - i], FRAME_RETURN);
		if ((size_t)i > count || frames[count - (size_t)i].object != expected.object ||
		    frames[count - (size_t)i].key.offset != expected.key.offset)
			return false;
	}
	return true;
}

START_TEST(every_instruction_unwinds_as_libgcc_does)
{
	struct self self = { 0 };
	step_through_calls();
	self_init(&self);
	ck_assert_uint_ge(stop_count, 100);
	size_t previous = 0;
	for (size_t i = 0; i < stop_count; i++) {
		size_t count;
		const struct unwound_frame *frames =
			unwinder_walk(self.unwinder, self.process, &stops[i].snapshot, &count);
		ck_assert_msg(ends_with_callers(&self, frames, count), "step %zu at %s+%#lx", i,
			      frames[0].object->path, frames[0].key.offset);
		/* A call adds one frame and a return takes one, so a skipped caller shows. */
		int64_t pushed =
			!i ? 0 : (int64_t)(stops[i - 1].piece.address - stops[i].piece.address);
		ck_assert_msg(!i || count == previous || (count == previous + 1 && pushed == 8) ||
				      (count == previous - 1 && pushed == -8),
			      "step %zu: %zu frames after %zu", i, count, previous);
		previous = count;
	}
	self_deinit(&self);
}
END_TEST

START_TEST(every_short_copy_is_marked_as_cut)
{
	struct self self = { 0 };
	step_through_calls();
	self_init(&self);
	struct stop *stop = &stops[stop_count / 2];
	size_t whole, count;
	unwinder_walk(self.unwinder, self.process, &stop->snapshot, &whole);
	stop->snapshot.end_reason = CUT_STACK_LIMIT;
	size_t cut = 0;
	while (stop->piece.bytes.size--) {
		const struct unwound_frame *frames =
			unwinder_walk(self.unwinder, self.process, &stop->snapshot, &count);
		struct frame_key last = frames[count - 1].key;
		cut += last.flags == FRAME_TRUNCATED;
		ck_assert(last.flags == FRAME_TRUNCATED ? last.offset == CUT_STACK_LIMIT
							: count == whole);
	}
	ck_assert_uint_ge(cut, 100);
	self_deinit(&self);
}
END_TEST

START_TEST(scrambled_stacks_end)
{
	struct self self = { 0 };
	step_through_calls();
	self_init(&self);
	uint64_t seed = 1;
	for (size_t i = 0; i < 20 * stop_count; i++) {
		struct stop *stop = &stops[i % stop_count];
		uint64_t *words = (uint64_t *)stop->stack;
		size_t size = stop->piece.bytes.size / sizeof(*words), count;
		for (int n = 0; n < 20; n++)
			words[unit_random(&seed) % size] = words[unit_random(&seed) % size];
		stop->snapshot.registers[unit_random(&seed) % (DWARF_IP + 1)] =
			words[unit_random(&seed) % size];
		stop->snapshot.abi = i % 16 ? &abi_x86_64 : &abi_i386;
		unwinder_walk(self.unwinder, self.process, &stop->snapshot, &count);
		ck_assert(count >= 1 && count <= STACK_DEPTH_LIMIT);
	}
	self_deinit(&self);
}
END_TEST

static bool anything_is_code(struct code_reader *reader, uint64_t address)
{
	return true;
}

/* Rules come from the process that parses, which a hostile file may have subverted. */
START_TEST(a_random_rule_that_fails_changes_nothing)
{
	uint64_t seed = 2, stack[64] = { 0 };
	struct stack_piece piece = { 0, { (unsigned char *)stack, sizeof(stack) } };
	struct stack_snapshot snapshot = { .abi = &abi_x86_64, .pieces = &piece, .piece_count = 1 };
	struct code_reader code = { .is_code = anything_is_code };
	for (int i = 0; i < 100000; i++) {
		unsigned char rule[24];
		for (size_t n = 0; n < sizeof(rule); n++)
			rule[n] = (unsigned char)(unit_random(&seed) % (n < 2	? 4
									: n % 3 ? 20
										: 256));
		struct stack_walk walk;
		walk_init(&walk, &snapshot);
		if (step_by_rule(&walk, (struct bytes){ rule, sizeof(rule) }, &code) ==
			    STEP_FAILED &&
		    memcmp(walk.registers, snapshot.registers, sizeof(walk.registers)) != 0)
			ck_abort_msg("rule %d", i);
	}
}
END_TEST

static char in_data[64] = "initialized", in_bss[MIB];

static void keep_name(void *name, size_t index, const struct frame_description *description)
{
	snprintf(name, 64, "%s", description->names[0].function ?: "");
}

START_TEST(variables_are_named)
{
	struct self self = { 0 };
	self_init(&self);
	const char *addresses[] = { in_data + 63, in_bss + MIB - 1 },
		   *names[] = { "in_data", "in_bss" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct unwound_frame frame =
			unwinder_data_frame(self.process, (uintptr_t)addresses[i]);
		struct namer *namer = inspector_namer(self.inspector);
		char name[64] = "";
		namer->describe(namer, frame.object, &frame.key, 1, keep_name, name);
		ck_assert_str_eq(name, names[i]);
	}
	ck_assert_ptr_null(
		unwinder_data_frame(self.process, (uintptr_t)__builtin_frame_address(0)).object);
	self_deinit(&self);
}
END_TEST

UNIT_MAIN(every_instruction_unwinds_as_libgcc_does, every_short_copy_is_marked_as_cut,
	  scrambled_stacks_end, a_random_rule_that_fails_changes_nothing, variables_are_named)
