#include "reader/ahead.h"

#include <sched.h>

#include "base/util.h"

/* Handing over a smaller payload costs more than decoding it. */
#define LARGE_CHUNK_SIZE (32 * KIB)
/* A trace with no more large chunks than this is read before threads would have paid off. */
#define LARGE_CHUNKS_ALONE 4
/* Of headers looked at in one go, in search of a large chunk. */
#define SEARCH_LIMIT 16

static bool is_worth_a_prefetcher(const struct ahead *ahead, const struct chunk_header *header)
{
	return header->type == CHUNK_EVENTS &&
	       (ahead->eager || header->raw_size >= LARGE_CHUNK_SIZE);
}

static unsigned prefetchers_wanted(const struct ahead *ahead)
{
	unsigned allowed = PREFETCHER_LIMIT - ahead->prefetchers_forgone;
	cpu_set_t set;
	/* The call fails on a machine with more CPUs than the set has room for. */
	if (ahead->eager || sched_getaffinity(0, sizeof(set), &set) < 0)
		return allowed;
	unsigned cpus = (unsigned)CPU_COUNT(&set);
	return cpus > 1 ? MIN(cpus, allowed) : 0;
}

/* Fewer prefetchers than wanted, or none, only make reading slower. */
static void prefetchers_create(struct ahead *ahead, int fd)
{
	ahead->owner = getpid();
	for (unsigned wanted = prefetchers_wanted(ahead); ahead->prefetcher_count < wanted;
	     ahead->prefetcher_count++)
		if (!(ahead->guesses[ahead->prefetcher_count].prefetcher = prefetcher_create(fd)))
			break;
}

bool ahead_is_inherited(const struct ahead *ahead)
{
	return ahead->prefetcher_count && ahead->owner != getpid();
}

static void first_guess_drop(struct ahead *ahead)
{
	struct guess first = ahead->guesses[0];
	prefetcher_stop(first.prefetcher);
	memmove(ahead->guesses, ahead->guesses + 1, (ahead->prefetcher_count - 1) * sizeof(first));
	ahead->guesses[ahead->prefetcher_count - 1] = first;
	ahead->pending--;
	ahead->lent = false;
}

void ahead_reset(struct ahead *ahead)
{
	if (ahead_is_inherited(ahead)) {
		while (ahead->prefetcher_count)
			prefetcher_destroy_inherited(
				ahead->guesses[--ahead->prefetcher_count].prefetcher);
		ahead->pending = 0;
		ahead->lent = false;
	}
	while (ahead->pending)
		first_guess_drop(ahead);
	ahead->position = 0;
}

static void guesses_add(struct ahead *ahead, const struct input *input, uint64_t until)
{
	for (unsigned i = 0; i < SEARCH_LIMIT && ahead->pending < ahead->prefetcher_count; i++) {
		struct guess *guess = &ahead->guesses[ahead->pending];
		struct chunk_header *header = &guess->chunk.header;
		unsigned char bytes[CHUNK_HEADER_SIZE];
		guess->chunk.offset = ahead->position;
		if (ahead->position + sizeof(bytes) > input->size ||
		    pread(input->fd, bytes, sizeof(bytes), (off_t)ahead->position) !=
			    sizeof(bytes) ||
		    !chunk_header_unpack(bytes, header) || header->first_time > until)
			return;
		ahead->position += CHUNK_HEADER_SIZE + header->stored_size;
		if (ahead->position <= input->size && is_worth_a_prefetcher(ahead, header))
			ahead->pending +=
				prefetcher_start(guess->prefetcher, &guess->chunk, ahead->kinds);
	}
}

struct prefetcher *ahead_take(struct ahead *ahead, const struct input *input,
			      const struct found_chunk *chunk, kind_set kinds, uint64_t until)
{
	if (input->stream || ahead->prefetchers_forgone == PREFETCHER_LIMIT ||
	    !is_worth_a_prefetcher(ahead, &chunk->header))
		return NULL;
	if (!ahead->owner && (ahead->eager || ++ahead->large_chunks > LARGE_CHUNKS_ALONE))
		prefetchers_create(ahead, input->fd);
	if (kinds != ahead->kinds || ahead_is_inherited(ahead))
		ahead_reset(ahead);
	ahead->kinds = kinds;

	const struct guess *first = &ahead->guesses[0];
	while (ahead->pending && (ahead->lent || first->chunk.offset < chunk->offset))
		first_guess_drop(ahead);
	if (!ahead->pending)
		ahead->position = chunk->offset;
	guesses_add(ahead, input, until);
	ahead->lent = ahead->pending && first->chunk.offset == chunk->offset &&
		      first->chunk.header.raw_size == chunk->header.raw_size;
	return ahead->lent ? first->prefetcher : NULL;
}

void ahead_deinit(struct ahead *ahead)
{
	ahead_reset(ahead);
	while (ahead->prefetcher_count)
		prefetcher_destroy(ahead->guesses[--ahead->prefetcher_count].prefetcher);
}
