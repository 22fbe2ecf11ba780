#include "collector/pt/aux.h"

#include <sys/mman.h>

#include "base/util.h"

struct tracer_error *aux_map(struct aux_area *aux, int fd, struct perf_event_mmap_page *control,
			     uint64_t size, bool overwrite)
{
	control->aux_offset = control->data_offset + control->data_size;
	control->aux_size = size;
	/* A read-only mapping is what tells the kernel to overwrite. */
	void *data = mmap(NULL, size, overwrite ? PROT_READ : PROT_READ | PROT_WRITE, MAP_SHARED,
			  fd, (off_t)control->aux_offset);
	if (data == MAP_FAILED)
		return tracer_error_create(-errno, "map Intel PT's buffer: %m; lower --buffer");
	*aux = (struct aux_area){ .control = control, .data = data, .size = size };
	return NULL;
}

void aux_unmap(struct aux_area *aux)
{
	if (aux->data)
		munmap(take_ptr(aux->data), aux->size);
}

uint64_t aux_head(const struct aux_area *aux)
{
	return __atomic_load_n(&aux->control->aux_head, __ATOMIC_ACQUIRE);
}

struct bytes aux_peek(const struct aux_area *aux, uint64_t end)
{
	uint64_t at = aux->tail & (aux->size - 1);
	return (struct bytes){ aux->data + at, MIN(end - aux->tail, aux->size - at) };
}

bool aux_release(struct aux_area *aux)
{
	uint64_t old_tail = aux->control->aux_tail;
	/* Our reads must end before the store, and the store before the head is read again. */
	__atomic_store_n(&aux->control->aux_tail, aux->tail, __ATOMIC_SEQ_CST);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return aux_head(aux) - old_tail < aux->size - 1;
}

static void copy_before(const struct aux_area *aux, uint64_t end, uint64_t size, unsigned char *to)
{
	uint64_t at = (end - size) & (aux->size - 1), first = MIN(size, aux->size - at);
	memcpy(to, aux->data + at, first);
	memcpy(to + first, aux->data, size - first);
}

void aux_snapshot(struct aux_area *aux, struct buf *out)
{
	/* The head does not count laps. The area starts as zeros, and so does the mark. */
	unsigned char mark[AUX_MARK_SIZE];
	copy_before(aux, aux->tail, sizeof(mark), mark);
	bool lapped = memcmp(mark, aux->mark, sizeof(mark)) != 0;
	uint64_t head = aux_head(aux), size = (head - aux->tail) & (aux->size - 1);
	/* Just short of a lap, the mark is overwritten too; what remains of it has been taken. */
	if (lapped && size <= aux->size - sizeof(mark))
		size = aux->size;
	if (size && buf_reserve(out, size)) {
		copy_before(aux, head, size, out->data + out->size);
		out->size += size;
	}
	aux->tail = head;
	copy_before(aux, head, sizeof(mark), aux->mark);
}
