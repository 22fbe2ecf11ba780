/*
 * runtime_seed PID TID: stops a thread, and prints an input for fuzz_runtimes.c that holds what its
 * runtime's reader reads. Fails if that names no frame, as when the thread is in native code.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/map.h"
#include "fuzz.h"
#include "runtime_rig.h"

#define STACK_SIZE (8 * KIB)

static struct rig rig;
static struct buf output;
static int memory_fd;
static struct map blocks_put;
static struct intern symbols_put;
static struct elf_file file;
static struct go_table go;
static uint64_t bias;

static void record_put(enum rig_kind kind, uint64_t address, uint64_t length, struct bytes bytes)
{
	struct rig_record record = { kind, (uint32_t)bytes.size, address, length };
	buf_put(&output, &record, sizeof(record));
	buf_put(&output, bytes.data, bytes.size);
	rig_add(&rig, record, bytes);
}

bool rig_read(uint64_t address, unsigned char *ret, size_t size)
{
	for (uint64_t at = address - address % RIG_BLOCK_SIZE; at < address + size;
	     at += RIG_BLOCK_SIZE) {
		unsigned char block[RIG_BLOCK_SIZE];
		if (pread(memory_fd, block, sizeof(block), (off_t)at) != sizeof(block))
			return false;
		if (!map_insert(&blocks_put, at)->value++)
			record_put(RIG_MEMORY, at, 0, (struct bytes){ block, sizeof(block) });
	}
	return pread(memory_fd, ret, size, (off_t)address) == (ssize_t)size;
}

struct receiver {
	export_fn *fn;
	void *arg;
};

static void symbol_pass(void *arg, const char *name, uint64_t address, uint64_t size)
{
	const struct receiver *receiver = arg;
	if (!intern_find(&symbols_put, name, strlen(name)) &&
	    intern_add(&symbols_put, name, strlen(name)))
		record_put(RIG_SYMBOL, address + bias, size, bytes_of_string(name));
	receiver->fn(receiver->arg, name, address + bias, size);
}

static void symbols_match(struct runtime_process *process, const char *glob, export_fn *fn,
			  void *arg)
{
	exports_match(&file, &go, glob, symbol_pass, &(struct receiver){ fn, arg });
}

/* Keeps the file open if it is a runtime's. */
static bool runtime_find(const char *path, uint64_t start, uint64_t size, uint64_t offset)
{
	scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || !fuzz_may(elf_file_open(fd, &file)))
		return false;
	registry_for_each(runtimes, ops)
		if (ops->marker && exports_find_markers(&file, &ops->marker, 1))
			rig.ops = ops;
	if (!rig.ops || exports_is_second_view(&file, size, offset) ||
	    !exports_load_bias(&file, start, size, offset, &bias)) {
		rig.ops = NULL;
		elf_file_close(&file);
		return false;
	}
	go_table_init(&go, &file);
	return true;
}

static void mappings_put(const char *pid)
{
	char line[PATH_MAX + 128];
	snprintf(line, sizeof(line), "/proc/%s/maps", pid);
	FILE *maps = fopen(line, "re");
	fuzz_require(maps);
	while (fgets(line, sizeof(line), maps)) {
		uint64_t start, end, offset;
		char rights[5], path[PATH_MAX] = "//anon";
		if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %4095s", &start,
			   &end, rights, &offset, path) < 4 ||
		    rights[2] != 'x')
			continue;
		bool is_runtime = !rig.ops && runtime_find(path, start, end - start, offset);
		record_put(RIG_MAPPING, start, end - start,
			   bytes_of_string(is_runtime ? RIG_RUNTIME_PATH : path));
	}
	fclose(maps);
}

static void thread_put(const struct user_regs_struct *r)
{
	static unsigned char stack[STACK_SIZE];
	uint64_t registers[] = { r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi,
				 r->rbp, r->rsp, r->r8,	 r->r9,	 r->r10, r->r11,
				 r->r12, r->r13, r->r14, r->r15, r->rip };
	ssize_t size = pread(memory_fd, stack, sizeof(stack), (off_t)r->rsp);
	fuzz_require(size > 0);
	record_put(RIG_REGISTERS, r->fs_base, 0,
		   (struct bytes){ (const void *)registers, sizeof(registers) });
	record_put(RIG_STACK, r->rsp, 0, (struct bytes){ stack, (size_t)size });
}

int main(int argc, char **argv)
{
	fuzz_require(argc == 3);
	pid_t tid = (pid_t)strtol(argv[2], NULL, 10);
	struct user_regs_struct registers;
	fuzz_require(!ptrace(PTRACE_SEIZE, tid, 0, 0) && !ptrace(PTRACE_INTERRUPT, tid, 0, 0) &&
		     waitpid(tid, NULL, __WALL) == tid &&
		     !ptrace(PTRACE_GETREGS, tid, 0, &registers));
	char path[64];
	snprintf(path, sizeof(path), "/proc/%s/mem", argv[1]);
	fuzz_require((memory_fd = open(path, O_RDONLY | O_CLOEXEC)) >= 0);
	mappings_put(argv[1]);
	fuzz_require(rig.ops);
	thread_put(&registers);
	rig.host.symbols = symbols_match;
	if (!rig_run(&rig))
		return 1;
	putchar(rig.ops->id);
	return fwrite(output.data, 1, output.size, stdout) != output.size;
}
