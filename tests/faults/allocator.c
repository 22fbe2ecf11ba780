/*
 * malloc and its kin, preloaded into every process of a run. It fails what the plan says, aborts at
 * a bad free, scribbles on what is freed, and reports the blocks that a process has lost by its
 * end.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unwind.h>

#include "base/util.h"
#include "blocks.h"
#include "plan.h"

#define MAGIC 0x6b636f6c62657669ULL
#define SCRIBBLE 0xa5
#define SCRIBBLE_LIMIT (4 * KIB)
#define LEAKS_SHOWN 3
#define LOADER_SIZE (256 * KIB)

void *__libc_memalign(size_t alignment, size_t size);
void *__libc_calloc(size_t count, size_t size);
void __libc_free(void *pointer);

static struct plan *plan;
static char role[ROLE_SIZE];
static bool chosen; /* This process has the plan's role. */
static uint32_t forks;
static pid_t pid;
static struct block ring = { .previous = &ring, .next = &ring };
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static __thread bool inside __attribute__((tls_model("initial-exec")));

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *arg)
{
	struct stack *stack = arg;
	size_t depth = 0;
	while (stack->frames[depth])
		depth++;
	stack->frames[depth] = _Unwind_GetIP(context);
	return depth + 1 < STACK_DEPTH ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static struct stack stack_here(void)
{
	struct stack stack = { 0 };
	_Unwind_Backtrace(add_frame, &stack);
	return stack;
}

/* inject turns address randomization off, so this is the same in every run. */
static uint64_t stack_hash(const struct stack *stack)
{
	uint64_t hash = 0;
	for (size_t i = 0; i < STACK_DEPTH; i++)
		hash = hash * 1000003 + stack->frames[i];
	return hash;
}

static void log_stack(const char *word, size_t size, const struct stack *stack)
{
	char line[2048];
	size_t used = (size_t)snprintf(line, sizeof(line), "%s %s %zu", word, role, size);
	for (size_t i = 0; i < STACK_DEPTH && stack->frames[i]; i++) {
		struct dl_find_object object;
		if (_dl_find_object((void *)stack->frames[i], &object))
			continue;
		const char *path = object.dlfo_link_map->l_name;
		used += (size_t)snprintf(line + used, sizeof(line) - used, " %.150s+%#lx",
					 *path ? path : program_invocation_name,
					 stack->frames[i] - 1 - object.dlfo_link_map->l_addr);
	}
	line[used++] = '\n';
	uint32_t start = __atomic_fetch_add(&plan->log_size, used, __ATOMIC_SEQ_CST);
	if (start + used < sizeof(plan->log))
		memcpy(plan->log + start, line, used);
}

static bool must_fail(size_t size, struct stack *stack)
{
	if (!chosen || inside || plan->kind != FAULT_ALLOCATION)
		return false;
	inside = true;
	if (plan->mode == MODE_SITES || plan->count + 1 == plan->nth)
		*stack = stack_here();
	enum verdict verdict = plan_judge(plan, stack_hash(stack));
	if (verdict == VERDICT_FAIL_FIRST)
		log_stack("fault", size, stack);
	inside = false;
	return verdict != VERDICT_PASS;
}

static void *allocate(size_t alignment, size_t size, bool zeroed, void *caller)
{
	struct stack stack = { { (uintptr_t)caller } };
	size_t before = ALIGN_UP(sizeof(struct block), MAX(alignment, 16));
	char *base = NULL;
	if (size < PTRDIFF_MAX / 2 && !must_fail(size, &stack))
		base = zeroed ? __libc_calloc(1, before + size)
			      : __libc_memalign(alignment, before + size);
	if (!base) {
		errno = ENOMEM;
		return NULL;
	}
	if (!zeroed)
		memset(base + before, SCRIBBLE, MIN(size, SCRIBBLE_LIMIT));
	/* The loader keeps what it allocates for a thread where no search looks. */
	bool loaders = (uintptr_t)caller - getauxval(AT_BASE) < LOADER_SIZE;
	struct block *block = (struct block *)(base + before) - 1;
	pthread_mutex_lock(&lock);
	*block = (struct block){ &ring, ring.next, base, size, stack, forks, loaders, MAGIC };
	ring.next = block;
	block->next->previous = block;
	pthread_mutex_unlock(&lock);
	return block + 1;
}

static struct block *block_of(void *pointer)
{
	struct block *block = (struct block *)pointer - 1;
	if (block->magic != MAGIC)
		abort();
	return block;
}

void free(void *pointer)
{
	if (!pointer)
		return;
	struct block *block = block_of(pointer);
	pthread_mutex_lock(&lock);
	block->previous->next = block->next;
	block->next->previous = block->previous;
	pthread_mutex_unlock(&lock);
	block->magic = 0;
	memset(pointer, SCRIBBLE, MIN(block->size, SCRIBBLE_LIMIT));
	__libc_free(block->base);
}

void *malloc(size_t size)
{
	return allocate(16, size, false, __builtin_return_address(0));
}

void *calloc(size_t count, size_t size)
{
	size_t total;
	if (__builtin_mul_overflow(count, size, &total))
		total = SIZE_MAX;
	return allocate(16, total, true, __builtin_return_address(0));
}

void *realloc(void *old, size_t size)
{
	void *moved = size || !old ? allocate(16, size, false, __builtin_return_address(0)) : NULL;
	if (moved && old)
		memcpy(moved, old, MIN(size, block_of(old)->size));
	if (moved || !size)
		free(old);
	return moved;
}

void *memalign(size_t alignment, size_t size)
{
	return allocate(alignment, size, false, __builtin_return_address(0));
}

void *aligned_alloc(size_t alignment, size_t size)
{
	return allocate(alignment, size, false, __builtin_return_address(0));
}

int posix_memalign(void **ret, size_t alignment, size_t size)
{
	void *pointer = allocate(alignment, size, false, __builtin_return_address(0));
	if (!pointer)
		return ENOMEM;
	*ret = pointer;
	return 0;
}

size_t malloc_usable_size(void *pointer)
{
	return pointer ? block_of(pointer)->size : 0;
}

/* Not after vfork, and not from a thread that ends the process in the middle of its work. */
__attribute__((destructor)) static void report_leaks(void)
{
	if (!plan || gettid() != pid)
		return;
	inside = true;
	pthread_mutex_lock(&lock);
	for (struct block *block = ring.next; block != &ring; block = block->next)
		block->reached |= block->forks != forks;
	/* What the callers hold in registers comes onto the stack. */
	__builtin_unwind_init();
	volatile char top = 0;
	blocks_mark(&ring, (const void *)&top);
	size_t shown = 0;
	for (struct block *block = ring.previous; block != &ring; block = block->previous)
		if (!block->reached && shown++ < LEAKS_SHOWN)
			log_stack("leak", block->size, &block->stack);
	pthread_mutex_unlock(&lock);
}

void _exit(int status)
{
	report_leaks();
	for (;;)
		syscall(SYS_exit_group, status);
}

static void take_role(void)
{
	pid = getpid();
	snprintf(role, sizeof(role), "%s:%u", program_invocation_short_name, forks);
	chosen = !strcmp(role, plan->role);
}

static void before_fork(void)
{
	pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
	pthread_mutex_unlock(&lock);
}

static void in_child(void)
{
	lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	forks++;
	take_role();
	/* A target is left as it is. A private daemon comes by posix_spawn, which skips this. */
	if (strcmp(program_invocation_short_name, "tracerd") != 0)
		unsetenv("LD_PRELOAD");
}

__attribute__((constructor)) static void join_run(int argc, char **argv)
{
	scoped_fd fd = open(getenv(PLAN_VARIABLE) ?: "", O_RDWR | O_CLOEXEC);
	void *shared = mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close_if_open(&fd);
	if (shared == MAP_FAILED)
		abort();
	plan = shared;
	if (argc > 1 && !strcmp(argv[1], "--writer"))
		forks = 2; /* The collector's, and its own. */
	pthread_atfork(before_fork, in_parent, in_child);
	take_role();
	plan->loaded |= !strncmp(role, plan->role, strcspn(role, ":") + 1);
}
