#include "sys/user_ring.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/util.h"

/* A producer that could shrink the file could kill the reader with SIGBUS. */
#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)
/* Room is handed back in steps, so that a waiting producer resumes before a shard is empty. */
#define RELEASE_STEP (64 * KIB)

static bool shape_valid(const struct user_ring_shape *shape)
{
	return shape->shard_count >= 1 && shape->shard_count <= USER_RING_SHARD_LIMIT &&
	       powerof2(shape->shard_size) && shape->record_limit >= sizeof(struct record) &&
	       shape->record_limit % 8 == 0 && shape->record_limit <= shape->shard_size / 2 &&
	       user_ring_size(shape) <= USER_RING_SIZE_LIMIT;
}

struct tracer_error *user_ring_create(struct user_ring_shape shape, int *ret)
{
	if (!shape_valid(&shape))
		return tracer_error_create(EINVAL, "create a ring of %u shards of %u bytes",
					   shape.shard_count, shape.shard_size);
	struct user_ring header = { .magic = USER_RING_MAGIC, .shape = shape };
	scoped_fd fd = memfd_create("tracer-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0 || ftruncate(fd, (off_t)user_ring_size(&shape)) < 0 ||
	    pwrite(fd, &header, sizeof(header), 0) < 0 || fcntl(fd, F_ADD_SEALS, SEALS) < 0)
		return tracer_error_create(errno, "create a ring in memory");
	*ret = take_fd(fd);
	return NULL;
}

struct tracer_error *user_ring_reader_init(struct user_ring_reader *reader, int fd)
{
	struct user_ring header;
	struct stat status;
	int seals = fcntl(fd, F_GET_SEALS);
	if (seals < 0 || (seals & SEALS) != SEALS || fstat(fd, &status) < 0 ||
	    pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    header.magic != USER_RING_MAGIC || !shape_valid(&header.shape) ||
	    (uint64_t)status.st_size != user_ring_size(&header.shape))
		return tracer_error_create(-EBADMSG,
					   "the client's ring is not one of this version; "
					   "use the tracectl that came with this tracerd");

	scoped_free struct record *copy = malloc(header.shape.record_limit);
	if (!copy)
		return tracer_error_nomem();
	struct user_ring *ring =
		mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED)
		return tracer_error_create(errno, "map the client's ring");
	ring->reader_pid = (uint32_t)getpid();
	*reader = (struct user_ring_reader){
		.ring = ring,
		.shape = header.shape,
		.copy = take_ptr(copy),
	};
	return NULL;
}

void user_ring_reader_deinit(struct user_ring_reader *reader)
{
	if (!reader->ring)
		return;
	__atomic_store_n(&reader->ring->closed, 1, __ATOMIC_RELAXED);
	munmap(reader->ring, user_ring_size(&reader->shape));
	free(reader->copy);
	*reader = (struct user_ring_reader){ 0 };
}

void user_ring_unlock(struct user_ring_reader *reader, uint32_t owner)
{
	for (uint32_t i = 0; i < reader->shape.shard_count; i++) {
		uint32_t expected = owner;
		__atomic_compare_exchange_n(&reader->ring->shards[i].owner, &expected, 0, false,
					    __ATOMIC_RELAXED, __ATOMIC_RELAXED);
	}
}

/* The size of the record that it has copied, or 0 if there is no well-formed one. */
static uint32_t record_copy(struct user_ring_reader *reader, uint32_t shard, uint64_t tail,
			    uint64_t available)
{
	const struct record *shared = (const void *)((char *)reader->ring +
						     user_ring_offset(&reader->shape, shard, tail));
	uint32_t size = __atomic_load_n(&shared->size, __ATOMIC_RELAXED);
	if (size < sizeof(*shared) || size % 8 || size > reader->shape.record_limit ||
	    size > available)
		return 0;
	memcpy(reader->copy, shared, size);
	reader->copy->size = size;
	return size;
}

/* False if the shard was malformed, and what it held has been thrown away. */
static bool shard_read(struct user_ring_reader *reader, uint32_t index, user_record_fn *fn,
		       void *arg)
{
	struct user_ring_shard *shard = &reader->ring->shards[index];
	uint64_t head = __atomic_load_n(&shard->head, __ATOMIC_ACQUIRE) & ~7ULL;
	uint64_t tail = reader->tails[index], released = tail;
	bool intact = head - tail <= reader->shape.shard_size;
	while (intact && tail != head) {
		uint32_t size = record_copy(reader, index, tail, head - tail);
		intact = size != 0;
		if (!intact || !fn(arg, index, reader->copy))
			break;
		tail += size;
		if (tail - released >= RELEASE_STEP) {
			released = tail;
			__atomic_store_n(&shard->tail, tail, __ATOMIC_RELEASE);
		}
	}
	reader->tails[index] = intact ? tail : head;
	__atomic_store_n(&shard->tail, reader->tails[index], __ATOMIC_RELEASE);
	return intact;
}

uint64_t user_ring_read(struct user_ring_reader *reader, user_record_fn *fn, void *arg)
{
	uint64_t dropped = 0;
	__atomic_store_n(&reader->ring->heartbeat, ++reader->heartbeat, __ATOMIC_RELAXED);
	for (uint32_t shard = 0; shard < reader->shape.shard_count; shard++)
		dropped += !shard_read(reader, shard, fn, arg);

	uint64_t lost = __atomic_load_n(&reader->ring->lost, __ATOMIC_RELAXED);
	if (lost > reader->lost)
		dropped += MIN(lost - reader->lost, UINT32_MAX);
	reader->lost = lost;
	return dropped;
}
