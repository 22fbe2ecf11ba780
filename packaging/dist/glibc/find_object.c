/* _dl_find_object(), of glibc 2.35, as far as the heap's hooks use it: for dlfo_eh_frame. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "fallback.h"

/*
 * dl_iterate_phdr() takes a lock that a fork does not release, so the child of a process with
 * threads must not call it. There nothing is found, and the hooks leave the unwinding to the
 * writer.
 */
static bool lock_is_unsafe, forks_with_threads;

static void fork_prepare(void)
{
	/* The directory has two links, and one for each thread. */
	struct stat status;
	forks_with_threads = stat("/proc/self/task", &status) < 0 || status.st_nlink > 3;
}

static void fork_child(void)
{
	lock_is_unsafe |= forks_with_threads;
}

struct search {
	uintptr_t address;
	struct dl_find_object *found;
};

static int object_visit(struct dl_phdr_info *object, size_t size, void *arg)
{
	const struct search *search = arg;
	bool holds = false;
	uintptr_t index = 0;
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + segment->p_vaddr;
		if (segment->p_type == PT_GNU_EH_FRAME)
			index = start;
		else if (segment->p_type == PT_LOAD && search->address - start < segment->p_memsz)
			holds = true;
	}
	if (holds)
		*search->found = (struct dl_find_object){ .dlfo_eh_frame = (void *)index };
	return holds;
}

FALLBACK(int, _dl_find_object, void *address, struct dl_find_object *ret)
{
	if (NATIVE(_dl_find_object))
		return NATIVE(_dl_find_object)(address, ret);
	struct search search = { (uintptr_t)address, ret };
	return !lock_is_unsafe && dl_iterate_phdr(object_visit, &search) ? 0 : -1;
}

static __attribute__((constructor)) void forks_watch(void)
{
	if (!NATIVE(_dl_find_object))
		pthread_atfork(fork_prepare, NULL, fork_child);
}
