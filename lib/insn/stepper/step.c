#include "insn/stepper/step.h"

#include <fcntl.h>

#include "base/util.h"

void step_deinit(struct step *step)
{
	close_if_open(&step->memory_fd);
	close_if_open(&step->packer->pagemap_fd);
	intern_deinit(&step->shapes);
	vec_deinit(&step->blocks);
}

bool step_select_process(struct step *step, const struct thread *thread)
{
	struct packer *packer = step->packer;
	if (step->pid == thread->pid)
		return true;
	packer_flush(packer);
	close_if_open(&step->memory_fd);
	close_if_open(&packer->pagemap_fd);
	step->memory_fd = thread_proc_open(thread->tid, "mem", O_RDWR);
	if (!geteuid())
		packer->pagemap_fd = thread_proc_open(thread->tid, "pagemap", O_RDONLY);
	step->pid = step->memory_fd >= 0 ? thread->pid : 0;
	uint64_t until_sample = packer->until_sample;
	packer_restart(packer, thread->pid);
	packer->until_sample = until_sample;
	return step->pid;
}

void step_forget_process(struct step *step, uint32_t pid)
{
	if (step->pid == pid)
		step->pid = 0;
}

static uint64_t *slot_words(struct step *step, const struct slot *slot)
{
	return &step->words[1 + 2 * (size_t)slot->pair];
}

/* Device memory and the vDSO's data cannot be read from outside. */
static void values_read(struct step *step, unsigned direction)
{
	for (struct slot *slot = step->shape.slots;
	     slot < step->shape.slots + step->shape.slot_count; slot++) {
		uint64_t *words = slot_words(step, slot);
		if ((slot->flags & SLOT_WRITE) == direction &&
		    pread(step->memory_fd, &words[1], slot->size, (off_t)words[0]) != slot->size)
			slot->flags |= SLOT_NO_VALUE;
	}
}

static void accesses_find(struct step *step, const struct thread *thread)
{
	struct x86_registers registers;
	struct x86_vectors vectors;
	struct x86_access accesses[X86_ACCESS_LIMIT];
	tracee_for_decoder(&thread->regs, &registers);
	if (step->insn.needs_vectors && tracee_vectors(thread->tid, &vectors))
		registers.vectors = &vectors;
	size_t count = x86_accesses(&step->insn, &registers, accesses);
	for (size_t i = 0; i < count; i++) {
		if (!shape_add_slot(&step->shape, accesses[i].size,
				    accesses[i].write ? SLOT_WRITE : 0))
			continue;
		uint64_t *words = slot_words(step, &step->shape.slots[step->shape.slot_count - 1]);
		memset(words, 0, SLOT_PAIRS((size_t)accesses[i].size) * PAIR_SIZE);
		words[0] = accesses[i].address;
	}
}

void step_begin(struct step *step, const struct thread *thread)
{
	uint64_t ip = tracee_ip(&thread->regs) -
		      (thread_restarts_syscall(thread) ? SYSCALL_INSTRUCTION_SIZE : 0);
	unsigned char code[X86_MAX_LENGTH];
	/* Read each time, since code can change. */
	ssize_t size = pread(step->memory_fd, code, sizeof(code), (off_t)ip);
	step->pending = size > 0 && x86_decode((struct bytes){ code, (size_t)size }, &step->insn);
	if (!step->pending)
		return;
	shape_clear(&step->shape);
	shape_add_insn(&step->shape, ip, (struct bytes){ code, step->insn.length });
	accesses_find(step, thread);
	values_read(step, 0);
}

/* A fifth of all instructions. Only a page that has just run is sure not to fault. */
bool step_jump(struct step *step, struct thread *thread)
{
	const struct shape_insn *insn = &step->shape.insns[0];
	uint64_t page = thread->stepped_page, next = insn->ip + insn->size;
	thread->stepped_page = 0;
	if (!step->pending || !page || insn->ip >> RUN_PAGE_SHIFT != page ||
	    (next - 1) >> RUN_PAGE_SHIFT != page)
		return false;
	const uint8_t *code = insn->code;
	bool taken = true;
	if (code[0] >> 4 == 7)
		taken = x86_condition_holds(code[0] & 0xf, tracee_flags(&thread->regs));
	else if (code[0] == 0x0f && code[1] >> 4 == 8)
		taken = x86_condition_holds(code[1] & 0xf, tracee_flags(&thread->regs));
	else if (code[0] != 0xe9 && code[0] != 0xeb)
		return false;
	tracee_ip(&thread->regs) = taken ? x86_target(&step->insn, insn->ip) : next;
	return tracee_set_ip(thread->tid, tracee_ip(&thread->regs));
}

/* A later popf would turn the trap flag on for good, and the program would die of it. */
static void pushed_flags_mend(struct step *step)
{
	unsigned char high;
	off_t at = (off_t)slot_words(step, &step->shape.slots[0])[0] + 1;
	if (pread(step->memory_fd, &high, 1, at) == 1) {
		high &= ~1;
		(void)!pwrite(step->memory_fd, &high, 1, at);
	}
}

static struct pack_block *block_find(struct step *step)
{
	const struct shape *shape = &step->shape;
	struct {
		struct shape_insn insn;
		uint32_t slots[X86_ACCESS_LIMIT];
	} key = { .insn = shape->insns[0] };
	for (uint32_t i = 0; i < shape->slot_count; i++)
		key.slots[i] = (uint32_t)shape->slots[i].size << 8 | shape->slots[i].flags;
	size_t size = sizeof(key.insn) + shape->slot_count * sizeof(*key.slots);
	uint32_t id = intern_add(&step->shapes, &key, size);
	if (!id || !vec_ensure(&step->blocks, id))
		return NULL;
	struct pack_block **block = &step->blocks.items[id - 1];
	if (!*block)
		*block = packer_block(step->packer, shape);
	return *block;
}

bool step_commit(struct step *step, struct thread *thread)
{
	if (!step->pending)
		return true;
	step->pending = false;
	if (!strncmp(step->insn.mnemonic, "pushf", strlen("pushf")))
		pushed_flags_mend(step);
	values_read(step, SLOT_WRITE);
	struct pack_block *block = block_find(step);
	if (!block)
		return false;
	step->words[0] = (uint64_t)block;
	packer_switch(step->packer, thread->tid, thread->start);
	thread->start = RUN_CONTINUES;
	packer_add(step->packer, step->words, step->words + 1 + 2 * (size_t)block->pair_count);
	return true;
}
