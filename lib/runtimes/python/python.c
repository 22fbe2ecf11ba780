#include "runtimes/python/python.h"

#include "arch/arch.h"

#define ENTRY_SIZE_LIMIT 512

/*
 * The loop tests its thread's state, links its frame in whatever order the compiler chose, and then
 * tests whether to throw. So it is linked at its second branch. 0 if that is not found.
 */
static uint64_t loop_entry_size(struct runtime_process *process, uint64_t start)
{
	unsigned char code[ENTRY_SIZE_LIMIT];
	struct instruction instruction;
	if (!runtime_read_file(process, start, code, sizeof(code)))
		return 0;
	for (size_t at = 0, branches = 0; arch_native()->decode(
		     (struct bytes){ code + at, sizeof(code) - at }, start + at, &instruction);
	     at += instruction.size)
		if (instruction.kind == INSTRUCTION_BRANCH && ++branches == 2)
			return at;
	return 0;
}

static enum runtime_attach python_attach(struct runtime_process *process, void *state)
{
	struct python *python = state;
	struct chain *chain = &python->chain;
	python->runtime = runtime_symbol(process, "_PyRuntime", NULL);
	if (!python_layout_find(process, python->runtime, &python->layout))
		return RUNTIME_REFUSED;
	chain->codes.describe = python_describe;
	chain->codes.language = &python->layout;
	chain->lock_size = python->layout.gil_size;
	chain->loop.start = runtime_symbol(process, "_PyEval_EvalFrameDefault", &chain->loop.size);
	if (python->layout.minor >= 11)
		chain->loop.entry_size = loop_entry_size(process, chain->loop.start);
	python_write_walk(&python->layout, python->runtime, &chain->program);
	return chain_start(process, chain, "python");
}

static const struct runtime_ops python_runtime = {
	.id = RUNTIME_PYTHON,
	.marker = "_PyEval_EvalFrameDefault",
	.state_size = sizeof(struct python),
	.attach = python_attach,
	.list_tasks = python_list_tasks,
	CHAIN_HOOKS,
};
REGISTER(runtimes, python_runtime);
