/* PHP 8, built without thread safety, as the command line's and php-fpm's usually are. */
#include "runtimes/php/php.h"

#define VERSION_TEXT "X-Powered-By: PHP/"
#define VERSION_SIZE 32
#define SEARCH_STEP (256 << 10)
#define SEARCH_LIMIT (256 << 20)

struct php {
	struct chain chain;
	const struct php_layout *layout;
};

/* No variable has the version, but a header that it sends does: after megabytes of tables. */
static void version_find(struct runtime_process *process, char version[VERSION_SIZE])
{
	uint64_t size, start = runtime_symbol(process, ".rodata", &size);
	const size_t prefix = strlen(VERSION_TEXT), overlap = prefix + VERSION_SIZE;
	scoped_free char *piece = calloc(1, SEARCH_STEP + 2 * overlap);
	for (uint64_t left = howmany(MIN(size, SEARCH_LIMIT), SEARCH_STEP); piece && left--;) {
		uint64_t at = left * SEARCH_STEP, length = MIN(SEARCH_STEP + overlap, size - at);
		if (!runtime_read_file(process, start + at, piece, length))
			return;
		const char *found =
			memmem(piece, MIN(length, SEARCH_STEP + prefix), VERSION_TEXT, prefix);
		if (found) {
			snprintf(version, VERSION_SIZE, "%.*s", VERSION_SIZE - 1, found + prefix);
			return;
		}
	}
}

static const struct php_layout *layout_find(struct runtime_process *process)
{
	char version[VERSION_SIZE] = "of some version";
	version_find(process, version);
	for (const struct php_layout *layout = php_layouts; layout->current_frame; layout++) {
		char start[VERSION_SIZE];
		size_t length = (size_t)snprintf(start, sizeof(start), "8.%d.", layout->minor);
		/* The layout may change until a version's first release candidate. */
		const char *rest = version + length;
		if (strncmp(version, start, length) == 0 && strncmp(rest, "0-dev", 5) != 0 &&
		    strncmp(rest, "0alpha", 6) != 0 && strncmp(rest, "0beta", 5) != 0)
			return layout;
	}
	runtime_warn(process, "%s is PHP %s, whose layout is not known: only native frames",
		     runtime_path(process), version);
	return NULL;
}

static void php_inherit(struct runtime_process *process, void *state, const void *parent)
{
	((struct php *)state)->layout = ((const struct php *)parent)->layout;
}

static enum runtime_attach php_attach(struct runtime_process *process, void *state)
{
	struct php *php = state;
	struct chain *chain = &php->chain;
	uint64_t globals = runtime_symbol(process, "executor_globals", NULL);
	if (!globals) {
		runtime_warn(process, "%s is a thread-safe build of PHP: only native frames",
			     runtime_path(process));
		return RUNTIME_REFUSED;
	}
	php->layout = php->layout ?: layout_find(process);
	if (!php->layout)
		return RUNTIME_REFUSED;
	chain->codes.describe = php_describe;
	chain->codes.language = php->layout;
	chain->loop.start = runtime_symbol(process, "execute_ex", &chain->loop.size);
	chain->only_main_thread = chain->has_jit = true;
	php_write_walk(php->layout, globals, &chain->program);
	return chain_start(process, chain, "php");
}

/* The JIT's code calls stubs of its own, which put at most a word on the stack. */
static bool stub_leave(struct runtime_stack *stack, struct native_frame *frame)
{
	for (uint64_t at = frame->sp, ip; at <= frame->sp + sizeof(ip); at += sizeof(ip)) {
		if (!runtime_stack_word(stack, at, &ip))
			break;
		if (runtime_stack_is_shared_code(stack, ip)) {
			*frame = (struct native_frame){ ip, at + sizeof(ip), frame->fp };
			return true;
		}
	}
	return false;
}

/*
 * execute_ex() jumps to the JIT's code, which goes on in its frame: so that frame is unwound in its
 * place, and must lead to a caller in PHP. Generated code that is not in the shared cache is
 * PCRE's.
 */
static enum runtime_step php_step(struct runtime_process *process, void *state,
				  const struct runtime_capture *capture, struct native_frame *frame,
				  struct runtime_stack *stack)
{
	const struct chain_loop *loop = &((struct php *)state)->chain.loop;
	uint64_t *steps = runtime_stack_scratch(stack), *caller_step = steps + 1;
	bool innermost = ++*steps == 1;
	if (*steps == *caller_step && (!frame->in_runtime || frame->interrupted))
		return RUNTIME_STEP_FAILED;
	/* A fiber's stack ends with a return address that no call has left, in assembly code. */
	if (!innermost && frame->in_runtime && frame->interrupted && !frame->has_rule)
		return RUNTIME_STEP_OUTERMOST;
	if (!runtime_stack_is_generated(stack) || !runtime_stack_is_shared_code(stack, frame->ip))
		return RUNTIME_STEP_NATIVE;
	runtime_stack_keep(stack, 0, FRAME_INTERNAL);
	if (stub_leave(stack, frame))
		return RUNTIME_STEP_DONE;
	frame->ip = loop->start + loop->size / 2;
	frame->interrupted = true;
	*caller_step = *steps + 2;
	return RUNTIME_STEP_DONE;
}

static const struct runtime_ops php_runtime = {
	.id = RUNTIME_PHP,
	.marker = "execute_ex",
	.state_size = sizeof(struct php),
	.attach = php_attach,
	.inherit = php_inherit,
	.step = php_step,
	CHAIN_HOOKS,
};
REGISTER(runtimes, php_runtime);
