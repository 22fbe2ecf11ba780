#include "writer/stacks/captures.h"

#define USER32_CS 0x23

struct capture *captures_find(struct captures *captures, const struct record *record)
{
	for (size_t i = 0; i < CAPTURE_COUNT; i++) {
		struct capture *capture = &captures->slots[(captures->newest - i) % CAPTURE_COUNT];
		if (capture->used && capture->time == record->time && capture->tid == record->tid)
			return capture;
	}
	return NULL;
}

static struct capture *captures_begin(struct captures *captures, const struct record *record)
{
	struct capture *capture = &captures->slots[++captures->newest % CAPTURE_COUNT];
	capture->time = record->time;
	capture->tid = record->tid;
	capture->used = true;
	capture->has_user = false;
	capture->kernel_count = capture->pieces.count = 0;
	return capture;
}

static void capture_registers(struct capture *capture, const struct raw_stack_regs *regs)
{
	capture->has_user = true;
	capture->top = regs->top;
	capture->pieces.count = 0;
	capture->user = (struct stack_snapshot){
		.registers = { regs->ax, regs->dx, regs->cx, regs->bx, regs->si, regs->di, regs->bp,
			       regs->sp, regs->r8, regs->r9, regs->r10, regs->r11, regs->r12,
			       regs->r13, regs->r14, regs->r15, regs->ip },
		.is_32bit = (uint16_t)regs->cs == USER32_CS,
		.end_reason = CUT_UNREADABLE,
	};
}

static void capture_memory(struct capture *capture, const struct raw_stack_memory *memory)
{
	struct stack_piece piece = { memory->address,
				     { memory->bytes, memory->header.size - sizeof(*memory) } };
	if (!vec_push(&capture->pieces, piece))
		return;
	capture->user.pieces = capture->pieces.items;
	capture->user.piece_count = capture->pieces.count;
	bool reached_top = capture->top && piece.address + piece.bytes.size >= capture->top;
	capture->user.end_reason = reached_top ? CUT_NO_UNWIND_INFO : CUT_STACK_LIMIT;
}

void captures_add(struct captures *captures, const struct record *record)
{
	struct capture *capture =
		captures_find(captures, record) ?: captures_begin(captures, record);
	if (record->kind == RAW_STACK_KERNEL) {
		size_t count = (record->size - sizeof(*record)) / sizeof(__u64);
		capture->kernel = ((const struct raw_stack_kernel *)record)->addresses;
		capture->kernel_count = MIN(count, KERNEL_STACK_DEPTH);
	} else if (record->kind == RAW_STACK_REGS &&
		   record->size >= sizeof(struct raw_stack_regs)) {
		capture_registers(capture, (const struct raw_stack_regs *)record);
	} else if (record->kind == RAW_STACK_MEMORY &&
		   record->size > sizeof(struct raw_stack_memory)) {
		capture_memory(capture, (const struct raw_stack_memory *)record);
	}
}

void captures_clear(struct captures *captures)
{
	for (size_t i = 0; i < CAPTURE_COUNT; i++)
		captures->slots[i].used = false;
}

void captures_deinit(struct captures *captures)
{
	for (size_t i = 0; i < CAPTURE_COUNT; i++)
		vec_deinit(&captures->slots[i].pieces);
}
