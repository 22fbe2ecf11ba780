#include "runtimes/python/python.h"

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
