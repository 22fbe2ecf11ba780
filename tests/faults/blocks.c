/* A conservative search for reachable blocks. LeakSanitizer's needs ptrace, which seccomp denies.
 */
#include "blocks.h"

#include <link.h>
#include <stdlib.h>

#include "base/util.h"

extern void *__libc_stack_end;

struct search {
	struct block **sorted, **pending;
	size_t count, pending_count;
};

static int compare_addresses(const void *left, const void *right)
{
	uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;
	return (a > b) - (a < b);
}

static struct block *block_holding(const struct search *search, uintptr_t address)
{
	size_t low = 0, high = search->count;
	while (low < high) {
		struct block *block = search->sorted[(low + high) / 2];
		if (address < (uintptr_t)(block + 1))
			high = (low + high) / 2;
		else if (address > (uintptr_t)(block + 1) + block->size)
			low = (low + high) / 2 + 1;
		else
			return block;
	}
	return NULL;
}

static void scan(struct search *search, uintptr_t start, size_t size)
{
	for (uintptr_t at = ALIGN_UP(start, 8); at + 8 <= start + size; at += 8) {
		struct block *block = block_holding(search, *(const uintptr_t *)at);
		if (block && !block->reached) {
			block->reached = true;
			search->pending[search->pending_count++] = block;
		}
	}
}

static int scan_object(struct dl_phdr_info *object, size_t size, void *search)
{
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
			scan(search, object->dlpi_addr + segment->p_vaddr, segment->p_memsz);
		else if (segment->p_type == PT_TLS && object->dlpi_tls_data)
			scan(search, (uintptr_t)object->dlpi_tls_data, segment->p_memsz);
	}
	return 0;
}

void blocks_mark(struct block *ring, const void *stack_top)
{
	/* Not from the kernel, whose calls may be failing; not static, which would make it a root.
	 */
	struct search search = { 0 };
	for (struct block *block = ring->next; block != ring; block = block->next)
		search.count++;
	search.sorted = __builtin_alloca((2 * search.count + 1) * sizeof(*search.sorted));
	search.pending = search.sorted + search.count;

	size_t filled = 0;
	for (struct block *block = ring->next; block != ring; block = block->next) {
		search.sorted[filled++] = block;
		if (block->reached)
			search.pending[search.pending_count++] = block;
	}
	qsort(search.sorted, search.count, sizeof(*search.sorted), compare_addresses);
	dl_iterate_phdr(scan_object, &search);
	scan(&search, (uintptr_t)stack_top, (uintptr_t)__libc_stack_end - (uintptr_t)stack_top);
	while (search.pending_count) {
		struct block *block = search.pending[--search.pending_count];
		scan(&search, (uintptr_t)(block + 1), block->size);
	}
}
