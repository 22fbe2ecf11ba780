/*
 * jit_writer SCENE DIRECTORY: a JIT compiler of the smallest kind. Its code calls burn_a() while it
 * is named "code_a", and so on, so each sample says which name is right. Prints its perf map's
 * path.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096
#define MSEC 1000000ULL

/* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
#define CODE_SIZE (sizeof(code) - 1)
#define CALL_OFFSET 4

static char *page;
static uint64_t burn_ns = 150 * MSEC;
static int fd;

static uint64_t clock_read(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000 * MSEC + (uint64_t)now.tv_nsec;
}

/* They differ, so that the compiler does not make them one. */
#define BURN_DEFINE(name, turns)                                              \
	__attribute__((noinline)) static void name(void)                      \
	{                                                                     \
		uint64_t end = clock_read(CLOCK_THREAD_CPUTIME_ID) + burn_ns; \
		while (clock_read(CLOCK_THREAD_CPUTIME_ID) < end)             \
			for (volatile int i = 0; i < turns; i++)              \
				;                                             \
	}
BURN_DEFINE(burn_a, 20000)
BURN_DEFINE(burn_b, 20001)
BURN_DEFINE(burn_c, 20002)
BURN_DEFINE(warm_up, 20003)

static void (*const burns[])(void) = { burn_a, burn_b, burn_c, warm_up };
#define WARM_UP 3

static void run(char *start, int which)
{
	memcpy(start, code, CODE_SIZE);
	((void (*)(void (*)(void)))start)(burns[which]);
}

static void put(const void *bytes, size_t size)
{
	if (write(fd, bytes, size) != (ssize_t)size)
		abort();
}

static void map_open(void)
{
	char path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
	puts(path);
}

static void map_put(const char *start, int which)
{
	dprintf(fd, "%lx %zx code_%c\n", (long)start, CODE_SIZE, 'a' + which);
}

static void scene_reused(void)
{
	map_open();
	for (int which = 0; which < 3; which++) {
		map_put(page, which);
		run(page, which);
	}
}

/* Faster than any reader of the map can follow. */
static void scene_flickering(void)
{
	map_open();
	for (int i = 0; i < 120; i++) {
		burn_ns = (i ? 3 : 30) * MSEC;
		map_put(page, i % 3);
		run(page, i % 3);
	}
}

/* The map itself comes late, and its last line only at the exit. */
static void scene_late(void)
{
	burn_ns = 300 * MSEC;
	run(page, 0);
	map_open();
	map_put(page, 0);
	run(page + 64, 1);
	map_put(page + 64, 1);
}

/* As a JVM does each time that it is asked for its map. */
static void scene_rewritten(void)
{
	for (int which = 0; which < 3; which++) {
		map_open();
		map_put(page, which);
		if (which == 1)
			dprintf(fd, "10 1 padding\n");
		close(fd);
		run(page, which);
	}
}

/* The rest follows tools/perf/Documentation/jitdump-specification.txt. */
static void record_begin(uint32_t kind, size_t size)
{
	put((uint32_t[]){ kind, (uint32_t)(16 + size) }, 8);
	put(&(uint64_t){ clock_read(CLOCK_MONOTONIC) }, 8);
}

static void dump_open(const char *directory)
{
	char path[PAGE];
	snprintf(path, sizeof(path), "%s/jit-%d.dump", directory, getpid());
	fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
	put((uint32_t[]){ 0x4a695444, 1, 40, 62, 0, (uint32_t)getpid() }, 24);
	put((uint64_t[]){ clock_read(CLOCK_MONOTONIC), 0 }, 16);
	if (mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
		abort();
}

/* Its three instructions are on these lines of "source.x": 1, `line` and 2. */
static void dump_lines(const char *start, uint32_t line)
{
	static const char file[] = "source.x";
	const uint32_t offsets[] = { 0, CALL_OFFSET, CALL_OFFSET + 2 }, lines[] = { 1, line, 2 };
	record_begin(2, 16 + 3 * (16 + sizeof(file)));
	put((uint64_t[]){ (uint64_t)start, 3 }, 16);
	for (int i = 0; i < 3; i++) {
		put((uint64_t[]){ (uint64_t)start + offsets[i], lines[i] }, 16);
		put(file, sizeof(file));
	}
}

static void dump_load(const char *start, int which)
{
	char name[] = "code_a";
	name[5] = (char)('a' + which);
	record_begin(0, 40 + sizeof(name) + CODE_SIZE);
	put((uint64_t[]){ (uint64_t)getpid(), (uint64_t)start, (uint64_t)start, CODE_SIZE, 0 }, 40);
	put(name, sizeof(name));
	put(code, CODE_SIZE);
}

static void dump_move(const char *from, const char *to)
{
	record_begin(1, 48);
	put((uint64_t[]){ (uint64_t)getpid(), (uint64_t)to, (uint64_t)from, (uint64_t)to, CODE_SIZE,
			  0 },
	    48);
}

/* a is on line 10 and b on 11. c has no lines, and those before it are of no code. */
static void scene_dump(const char *directory)
{
	burn_ns = 3 * MSEC;
	/* So the recorder has looked for a dump in vain just before there is one. */
	run(page + 1024, WARM_UP);
	dump_open(directory);
	for (int i = 0; i < 90; i++) {
		int which = i % 3;
		dump_lines(which == 2 ? page + 512 : page, 10 + (uint32_t)which);
		record_begin(77, 0);
		dump_load(page, which);
		run(page, which);
		dump_move(page, page + 64);
		run(page + 64, which);
	}
	/* A record that says it is larger than it is. */
	record_begin(0, 1 << 30);
}

int main(int argc, char **argv)
{
	page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		    0);
	if (argc != 3 || page == MAP_FAILED)
		return 2;
	if (!strcmp(argv[1], "reused")) {
		scene_reused();
	} else if (!strcmp(argv[1], "flickering")) {
		scene_flickering();
	} else if (!strcmp(argv[1], "late")) {
		scene_late();
	} else if (!strcmp(argv[1], "rewritten")) {
		scene_rewritten();
	} else {
		scene_dump(argv[2]);
	}
	return 0;
}
