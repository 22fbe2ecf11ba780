/*
 * Makes a known number of syscalls that nothing else in it makes. It says "ready" with two threads
 * waiting, then obeys one line at a time and answers each with one.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE ((size_t)4096)

static pthread_barrier_t start, done;
static long count;
static pid_t old_tids[2];

static void repeat(long nr, long times)
{
	for (long i = 0; i < times; i++)
		syscall(nr);
}

static void *old_thread(void *tid)
{
	*(pid_t *)tid = gettid();
	for (;;) {
		pthread_barrier_wait(&done);
		pthread_barrier_wait(&start);
		repeat(SYS_getppid, count);
	}
	return NULL;
}

static void *new_thread(void *unused)
{
	repeat(SYS_getuid, count);
	return unused;
}

/* 2n getppid in old threads, 3n getuid in new ones, n getgid in a child, n failing chdir. */
static void everywhere(void)
{
	pthread_t threads[3];
	pthread_barrier_wait(&start);
	for (int i = 0; i < 3; i++)
		pthread_create(&threads[i], NULL, new_thread, NULL);
	pid_t child = fork();
	if (!child) {
		repeat(SYS_getgid, count);
		_exit(7);
	}
	for (long i = 0; i < count; i++)
		syscall(SYS_chdir, "/no/such/folder");
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	waitpid(child, NULL, 0);
	pthread_barrier_wait(&done);
	printf("%d\n", child);
}

static long to_relay, relayed;

/* Each thread starts the next and ends, so that some are born and die at every moment. */
static void *relay(void *unused)
{
	pthread_t next;
	pthread_detach(pthread_self());
	if (__atomic_sub_fetch(&to_relay, 1, __ATOMIC_SEQ_CST) >= 0) {
		syscall(SYS_getegid);
		__atomic_add_fetch(&relayed, 1, __ATOMIC_SEQ_CST);
	}
	while (pthread_create(&next, NULL, relay, NULL))
		;
	return unused;
}

static void count_relay(void)
{
	__atomic_store_n(&relayed, 0, __ATOMIC_SEQ_CST);
	__atomic_store_n(&to_relay, count, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(&relayed, __ATOMIC_SEQ_CST) < count)
		usleep(1000);
	puts("done");
}

/* getpid is 20 in the 32-bit table, where the 64-bit one has writev. */
static void through_32bit_entry(void)
{
	pid_t child = fork();
	if (!child) {
		for (long i = 0, ret; i < count; i++)
			__asm__ volatile("int $0x80" : "=a"(ret) : "a"(20L) : "memory");
		_exit(0);
	}
	int status;
	waitpid(child, &status, 0);
	puts(status ? "unsupported" : "done");
}

static long minor_faults(void)
{
	struct rusage usage;
	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_minflt;
}

/* Answers with the address, the kernel's count of faults, and the first page's frame number. */
static void touch_pages(void)
{
	char *memory = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			    -1, 0);
	madvise(memory, count * PAGE, MADV_NOHUGEPAGE);
	long before = minor_faults();
	for (long i = 0; i < count; i++)
		((volatile char *)memory)[i * PAGE] = 1;
	long faults = minor_faults() - before;
	uint64_t entry = 0;
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	if (pread(pagemap, &entry, sizeof(entry), (off_t)((uintptr_t)memory / PAGE * 8)) < 0)
		abort();
	printf("%lu %ld %lu\n", (unsigned long)memory, faults, entry & ((1UL << 55) - 1));
}

static void remap(void)
{
	char *first =
		mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *moved = mremap(first, 3 * PAGE, 900 * PAGE, MREMAP_MAYMOVE);
	mprotect(moved, PAGE, PROT_READ);
	munmap(moved, 900 * PAGE);
	char *end = (char *)sbrk(5 * PAGE) + 5 * PAGE;
	printf("%lu %lu %lu\n", (unsigned long)first, (unsigned long)moved, (unsigned long)end);
}

static void nap(void)
{
	struct rusage before, after;
	getrusage(RUSAGE_THREAD, &before);
	for (long i = 0; i < count; i++)
		usleep(2000);
	getrusage(RUSAGE_THREAD, &after);
	printf("%ld\n", after.ru_nvcsw - before.ru_nvcsw);
}

static void ignore(int signal)
{
	(void)signal;
}

static void *exec_from_thread(void *unused)
{
	execl("/bin/sh", "sh", "-c", "echo replaced; read line; exit 3", "two words", (char *)NULL);
	return unused;
}

static void access_random_paths(void)
{
	for (long i = 0; i < count; i++) {
		char path[80];
		snprintf(path, sizeof(path), "/dev/null/%lx%lx%lx%lx", random(), random(), random(),
			 random());
		syscall(SYS_access, path, F_OK);
	}
	puts("done");
}

static void obey(const char *word)
{
	pthread_t thread;
	if (!strcmp(word, "everywhere")) {
		everywhere();
	} else if (!strcmp(word, "loop")) {
		repeat(SYS_getppid, count);
		puts("done");
	} else if (!strcmp(word, "breaks")) { /* These are never thinned. */
		for (long i = 0; i < count; i++)
			syscall(SYS_brk, 0);
		puts("done");
	} else if (!strcmp(word, "noise")) {
		access_random_paths();
	} else if (!strcmp(word, "churn")) {
		for (long i = 0; i < count; i++)
			pthread_create(&thread, NULL, relay, NULL);
		puts("churning");
	} else if (!strcmp(word, "relay")) {
		count_relay();
	} else if (!strcmp(word, "int80")) {
		through_32bit_entry();
	} else if (!strcmp(word, "touch")) {
		touch_pages();
	} else if (!strcmp(word, "remap")) {
		remap();
	} else if (!strcmp(word, "nap")) {
		nap();
	} else if (!strcmp(word, "rename")) {
		prctl(PR_SET_NAME, "renamed");
		puts("done");
	} else if (!strcmp(word, "exec")) {
		pthread_create(&thread, NULL, exec_from_thread, NULL);
		pthread_join(thread, NULL);
	} else {
		puts("done");
	}
}

int main(void)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore, .sa_flags = SA_RESTART },
		  NULL);
	pthread_barrier_init(&start, NULL, 3);
	pthread_barrier_init(&done, NULL, 3);
	pthread_t thread;
	for (int i = 0; i < 2; i++)
		pthread_create(&thread, NULL, old_thread, &old_tids[i]);
	pthread_barrier_wait(&done);
	printf("ready %d %d\n", old_tids[0], old_tids[1]);

	for (char line[64]; fgets(line, sizeof(line), stdin);) {
		char *end = line + strcspn(line, " \n");
		count = strtol(end, NULL, 10);
		*end = 0;
		obey(line);
	}
	return 0;
}
