/*
 * Code for exact traces. It runs the actions named by its arguments, or else by the lines of its
 * input, and answers each with a line. They work in an arena at a fixed address, on a stack there.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

/* Above the first gigabyte, anywhere in which a static program's heap may begin. */
#define ARENA ((char *)0x60000000)
#define ARENA_SIZE (1 << 20)
#define PAGE 4096L
#define OPAQUE __attribute__((weak)) /* The compiler neither inlines it nor looks inside. */

void known(char *memory);
void counted(uint64_t *word, long rounds);
void faulting(char *memory, char *closed);
void flags_saved(long rounds);
uint32_t conditions(int a, int b);
void vectors(int *memory);
void noise(uint64_t *word, long rounds, uint64_t factor);

/* test_insn.py has the trace of `known`, worked out from the code. */
__asm__(".intel_syntax noprefix\n"
	".macro function name\n .globl \\name\n .type \\name, @function\n \\name:\n .endm\n"
	".text\n"
	"function known\n"
	"	mov r8, rsp\n"
	"	lea rsp, [rdi + 0x800]\n"
	"	mov rax, 0x1122334455667788\n"
	"	mov [rdi], rax\n"
	"	movzx ecx, word ptr [rdi + 2]\n"
	"	add dword ptr [rdi + 4], 1\n"
	"	mov rdx, [rdi]\n" /* A dead load. */
	"	mov edx, 2\n"
	"	mov byte ptr [rdi + rdx * 4 + 1], 0xab\n"
	"	push rax\n"
	"	pop rcx\n"
	"	call leaf\n"
	"	movdqu xmm0, [rdi]\n"
	"	movdqu [rdi + 0x20], xmm0\n"
	"	and dword ptr [rdi + 0x20], 0\n" /* Another. */
	"	lock xadd [rdi + 0x30], rdx\n"
	"	lock cmpxchg [rdi + 0x30], rcx\n" /* It fails. */
	"	bt rax, rdx\n"
	"	mov rsi, rdi\n"
	"	add rdi, 0x40\n"
	"	mov ecx, 3\n"
	"	rep movsb\n"
	"	rep stosb\n" /* No rounds. */
	"	mov ecx, 2\n"
	"1:	dec ecx\n"
	"	jnz 1b\n"
	"	fld1\n"
	"	fstp tbyte ptr [rdi + 0xd]\n"
	"	mov rax, fs:0\n"
	"	mov rsp, r8\n"
	"	ret\n"
	".size known, . - known\n"
	"function leaf\n"
	"	ret\n"
	".size leaf, . - leaf\n"
	/* 4 * rounds + 1 instructions; a read and a write each round, and the return's read. */
	"function counted\n"
	"	mov rax, [rdi]\n"
	"	mov [rdi], rsi\n"
	"	dec rsi\n"
	"	jnz counted\n"
	"	ret\n"
	".size counted, . - counted\n"
	/* 6 * rounds + 1 instructions, whose values no compressor can guess. */
	"function noise\n"
	"	imul rax, rdx\n"
	"	add rax, rsi\n"
	"	bswap rax\n"
	"	mov [rdi], rax\n"
	"	dec rsi\n"
	"	jnz noise\n"
	"	ret\n"
	".size noise, . - noise\n"
	"function faulting\n"
	"	mov ecx, 7\n"
	"	mov [rdi], ecx\n"
	"	mov [rsi], ecx\n"
	"	mov ecx, 9\n"
	"	ret\n"
	".size faulting, . - faulting\n"
	"function flags_saved\n"
	"	pushfq\n"
	"	popfq\n"
	"	dec rdi\n"
	"	jnz flags_saved\n"
	"	ret\n"
	".size flags_saved, . - flags_saved\n"
	/* A bit for each conditional jump, short and near, that is not taken after a comparison. */
	"function conditions\n"
	"	xor eax, eax\n"
	".irp condition, o, no, b, ae, e, ne, be, a, s, ns, p, np, l, ge, le, g\n"
	".irp form, {disp8}, {disp32}\n"
	"	add eax, eax\n"
	"	cmp edi, esi\n"
	"	\\form j\\condition 1f\n"
	"	inc eax\n"
	"1:\n"
	".endr\n"
	".endr\n"
	"	ret\n"
	".size conditions, . - conditions\n"
	"function vectors\n"
	"	vmovdqu ymm1, [rdi]\n"
	"	vpcmpeqd ymm2, ymm2, ymm2\n"
	"	vpgatherdd ymm0, [rdi + ymm1 * 4 + 64], ymm2\n"
	"	vmovdqu [rdi + 256], ymm0\n"
	"	vmovdqu ymm3, [rdi + 32]\n"
	"	vpmaskmovd ymm0, ymm3, [rdi + 64]\n"
	"	vpmaskmovd [rdi + 288], ymm3, ymm0\n"
	"	vfmadd231pd ymm0, ymm1, [rdi + 64]\n"
	"	vfmadd231ps xmm0, xmm1, [rdi + 64]\n"
	"	vfmadd231sd xmm0, xmm1, [rdi + 64]\n"
	"	vbroadcastss ymm0, [rdi + 4]\n"
	"	vcvtps2pd ymm0, [rdi]\n"
	"	vextracti128 [rdi + 320], ymm1, 1\n"
	"	vzeroupper\n"
	"	cvtps2pd xmm0, [rdi]\n"
	"	movddup xmm0, [rdi]\n"
	"	movhps xmm0, [rdi + 8]\n"
	"	pmovzxbw xmm0, [rdi]\n"
	"	pinsrw xmm0, [rdi], 1\n"
	"	addsd xmm0, [rdi]\n"
	"	pcmpistri xmm0, [rdi], 0\n"
	"	lock cmpxchg16b [rdi + 16]\n"
	"	xchg [rdi + 400], rdi\n"
	"	ret\n"
	".size vectors, . - vectors\n"
	".att_syntax\n");

uint64_t counted_global;
static jmp_buf escape;
static const char *program;

static void act_known(void)
{
	memset(ARENA, 0, PAGE);
	known(ARENA);
	printf("%p %p\n", (void *)known, __builtin_thread_pointer());
}

static void act_vectors(void)
{
	int *numbers = (int *)ARENA;
	for (int i = 0; i < 128; i++)
		numbers[i] = i / 8 == 1 && i % 2 ? -i : i * 3 % 17;
	vectors(numbers);
	puts("vectors");
}

static void act_conditions(void)
{
	static const int numbers[] = { 0, 1, -3, INT32_MIN };
	for (int i = 0; i < 16; i++)
		printf("%x%c", conditions(numbers[i / 4], numbers[i % 4]), i < 15 ? ' ' : '\n');
}

static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

OPAQUE void library(char (*texts)[32], int count)
{
	for (int i = 0; i < count; i++)
		snprintf(texts[i], sizeof(*texts), "%.9g %x",
			 strtod("1.37e-3", NULL) * (i * 7 % 11), i);
	qsort(texts, (size_t)count, sizeof(*texts), compare);
}

static void act_library(void)
{
	memset(ARENA, 0, PAGE);
	library((void *)ARENA, 4);
	puts(ARENA + 32);
}

static void act_counted(void)
{
	counted(&counted_global, 1000);
	puts("counted");
}

static void act_noise(void)
{
	noise(&counted_global, 4000000, 0x9e3779b97f4a7c15);
	puts("noise");
}

static void act_heap(void)
{
	uint64_t *volatile block = malloc(64);
	counted(block, 500);
	free(block);
	puts("heap");
}

static void *thread_main(void *word)
{
	counted(word, 1000);
	return NULL;
}

static void act_threads(void)
{
	pthread_t threads[3];
	for (long i = 0; i < 3; i++)
		pthread_create(&threads[i], NULL, thread_main, ARENA + 64 * i);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	puts("joined");
}

static void act_children(void)
{
	for (int i = 0; i < 2; i++) {
		if (fork())
			continue;
		counted(&counted_global, 1000);
		if (i)
			execl(program, program, "counted", NULL);
		_exit(0);
	}
	while (wait(NULL) > 0)
		continue;
	puts("waited");
}

static void *replace_main(void *action)
{
	execl(program, program, action, NULL);
	return NULL;
}

static void act_replace(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, replace_main, "counted");
	pthread_join(thread, NULL);
}

static void act_regroup(void)
{
	replace_main("group");
}

static void act_group(void)
{
	printf("group %u\n", getegid());
}

static void mend(int signal __attribute__((unused)))
{
	mprotect(ARENA + PAGE, PAGE, PROT_READ | PROT_WRITE);
}

static void act_fault(void)
{
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = mend }, NULL);
	mprotect(ARENA + PAGE, PAGE, PROT_NONE);
	faulting(ARENA, ARENA + PAGE);
	printf("%d\n", ARENA[PAGE]);
}

static void act_crash(void)
{
	faulting(ARENA, NULL);
}

OPAQUE void escaping(void)
{
	longjmp(escape, 1);
}

static void act_escape(void)
{
	if (!setjmp(escape))
		escaping();
	act_counted();
}

/* Writes to fresh pages, and gives each away again once its pagemap entry is printed. */
static void act_pages(void)
{
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	for (char *page = ARENA + 2 * PAGE; page < ARENA + 10 * PAGE; page += PAGE) {
		uint64_t entry = 0;
		counted((uint64_t *)(page + 72), 1);
		if (pread(pagemap, &entry, 8, (off_t)page / PAGE * 8) == 8)
			printf("%p=%#lx ", page + 72, (entry << 9 >> 9) * PAGE + 72);
		madvise(page, PAGE, MADV_DONTNEED);
	}
	close(pagemap);
	puts("");
}

/* Says what a tracer might have left behind. */
static void act_state(void)
{
	sigset_t mask;
	cpu_set_t cpus;
	flags_saved(3);
	sigprocmask(SIG_BLOCK, NULL, &mask);
	sched_getaffinity(0, sizeof(cpus), &cpus);
	printf("trap blocked %d, %d cpus\n", sigismember(&mask, SIGTRAP), CPU_COUNT(&cpus));
}

static void *spin_main(void *word)
{
	for (;;) {
		counted(word, 100);
		flags_saved(20);
	}
	return NULL;
}

static void act_spin(void)
{
	pthread_t thread;
	sigset_t trap;
	sigemptyset(&trap);
	sigaddset(&trap, SIGTRAP);
	sigprocmask(SIG_BLOCK, &trap, NULL);
	for (long i = 0; i < 2; i++)
		pthread_create(&thread, NULL, spin_main, ARENA + 64 * i);
	puts("spinning");
}

OPAQUE void finished_round(void)
{
}

/* For good, in rounds of 20,000 instructions. */
static void act_loop(void)
{
	puts("looping");
	for (;;) {
		counted(&counted_global, 5000);
		finished_round();
	}
}

/* Waits for the next line in a call that any stop makes fail. */
static void act_epoll(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int epoll = epoll_create1(0);
	epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &event);
	puts("waiting");
	printf("epoll %d\n", epoll_wait(epoll, &event, 1, -1));
	close(epoll);
}

static const struct {
	const char *name;
	void (*run)(void);
} actions[] = {
	{ "known", act_known },	      { "library", act_library },
	{ "counted", act_counted },   { "threads", act_threads },
	{ "children", act_children }, { "fault", act_fault },
	{ "crash", act_crash },	      { "escape", act_escape },
	{ "pages", act_pages },	      { "state", act_state },
	{ "spin", act_spin },	      { "epoll", act_epoll },
	{ "heap", act_heap },	      { "loop", act_loop },
	{ "noise", act_noise },	      { "vectors", act_vectors },
	{ "replace", act_replace },   { "regroup", act_regroup },
	{ "group", act_group },	      { "conditions", act_conditions },
};

OPAQUE void run_in_arena(void (*run)(void))
{
	static ucontext_t caller, action;
	getcontext(&action);
	action.uc_stack = (stack_t){ ARENA + ARENA_SIZE / 2, 0, ARENA_SIZE / 2 };
	action.uc_link = &caller;
	makecontext(&action, run, 0);
	swapcontext(&caller, &action);
}

static void act(const char *name)
{
	for (size_t i = 0; i < sizeof(actions) / sizeof(*actions); i++)
		if (!strncmp(name, actions[i].name, strlen(actions[i].name)))
			run_in_arena(actions[i].run);
}

int main(int argc, char **argv)
{
	char line[32];
	program = argv[0];
	if (mmap(ARENA, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
	    ARENA)
		return 1;
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (int i = 1; i < argc; i++)
		act(argv[i]);
	while (argc == 1 && fgets(line, sizeof(line), stdin))
		act(line);
	return 0;
}
