/*
 * Reads the memory profile that Go's runtime keeps: a list of buckets, one for each stack and size,
 * that count the sampled allocations and frees. Nothing traps, and the program is not stopped.
 */
#include "runtimes/go/go.h"

#define DATA_SIZE_LIMIT (64 * MIB)
#define BUCKET_LIMIT (1 << 20)
#define FRAME_LIMIT 1088
#define MEMORY_BUCKET 1
#define FUTURE_CYCLES 3

/* The stack follows it, and then a struct counts. */
struct bucket {
	uint64_t next_in_chain, next, type, hash, size, frame_count;
};

struct cycle {
	uint64_t allocs, frees, alloc_bytes, free_bytes;
};

struct counts {
	struct cycle published; /* As of the last collection, which is what pprof shows. */
	struct cycle future[FUTURE_CYCLES];
};

struct bucket_copy {
	struct bucket head;
	uint64_t frames[FRAME_LIMIT];
	struct counts counts;
};

static uint64_t hash_add(uint64_t hash, uint64_t word)
{
	hash += word;
	hash += hash << 10;
	return hash ^ hash >> 6;
}

/*
 * A bucket has the hash of its own stack and size, which no other memory will by chance; but for
 * zeros, whose hash is zero.
 */
static bool bucket_read(struct runtime_process *process, uint64_t address, struct bucket_copy *ret)
{
	const struct bucket *head = &ret->head;
	if (!runtime_read(process, address, &ret->head, sizeof(*head)) ||
	    head->type != MEMORY_BUCKET || !head->size || head->frame_count > FRAME_LIMIT)
		return false;
	size_t stack_size = head->frame_count * WORD_SIZE;
	if (!runtime_read(process, address + sizeof(*head), (char *)ret + sizeof(*head),
			  stack_size + sizeof(ret->counts)))
		return false;
	memmove(&ret->counts, (char *)ret + sizeof(*head) + stack_size, sizeof(ret->counts));
	uint64_t hash = 0;
	for (size_t i = 0; i < head->frame_count; i++)
		hash = hash_add(hash, ret->frames[i]);
	hash = hash_add(hash, head->size);
	hash += hash << 3;
	return (hash ^ hash >> 11) == head->hash;
}

/* In a stripped program: the one variable that points to a bucket. */
static uint64_t list_search(struct runtime_process *process, const char *section)
{
	scoped(buf_deinit) struct buf copy = { 0 };
	struct bucket_copy bucket;
	uint64_t size, start = runtime_symbol(process, section, &size);
	if (!peek_bytes(process, start, size, DATA_SIZE_LIMIT, &copy))
		return 0;
	for (size_t at = 0; at + WORD_SIZE <= copy.size; at += WORD_SIZE) {
		uint64_t word = field_get(buf_bytes(&copy), at, WORD_SIZE);
		if (word > UINT32_MAX && !(word % WORD_SIZE) && bucket_read(process, word, &bucket))
			return start + at;
	}
	return 0;
}

/* The linker turns sampling off in a program that has no code to read the profile. */
static void profile_locate(struct runtime_process *process, struct go_profile *profile)
{
	profile->located = true;
	profile->list = runtime_symbol(process, "runtime.mbuckets", NULL);
	profile->rate = runtime_symbol(process, "runtime.MemProfileRate", NULL);
	profile->absent =
		!profile->rate &&
		!runtime_symbol(process, "runtime.@(MemProfile|memProfileInternal)", NULL);
	if (profile->absent)
		runtime_warn(
			process,
			"the Go heap of %s is not followed: it is stripped, and does not sample "
			"its allocations; keep its symbols, or import runtime/pprof",
			runtime_path(process));
}

/* The mean bytes between samples, or 0 if none are taken. */
static uint64_t sampling_ensure(struct runtime_process *process, struct go_profile *profile)
{
	uint64_t rate = GO_DEFAULT_HEAP_INTERVAL;
	if (profile->rate && !runtime_read(process, profile->rate, &rate, sizeof(rate)))
		return 0;
	if (rate)
		return rate;
	profile->switched_on = runtime_switch_go_sampling(process, profile->rate, true);
	profile->absent = !profile->switched_on;
	if (profile->absent)
		runtime_warn(process, "the Go heap of %s is not followed: its sampling is off",
			     runtime_path(process));
	return profile->switched_on ? GO_DEFAULT_HEAP_INTERVAL : 0;
}

/* The runtime adds an entry for each inlined call, which a return address stands for already. */
static size_t returns_keep(struct runtime_process *process, uint64_t *frames, size_t count)
{
	size_t kept = 0;
	for (size_t i = 0; i < count; i++)
		if (!i || generated_follows_call(process, frames[i]))
			frames[kept++] = frames[i];
	return kept;
}

bool go_list_heap(struct runtime_process *process, void *state, runtime_heap_fn *fn, void *arg)
{
	struct go *go = state;
	struct go_profile *profile = &go->profile;
	if (!go->layout)
		return false;
	if (!profile->located)
		profile_locate(process, profile);
	uint64_t interval = profile->absent ? 0 : sampling_ensure(process, profile);
	if (!interval)
		return false;
	if (!profile->list)
		profile->list = list_search(process, ".bss") ?: list_search(process, ".noptrbss");
	uint64_t first = profile->list ? peek64(process, profile->list) : 0, address = first;
	struct bucket_copy bucket;
	bool is_new = true; /* New ones go in front. */
	for (size_t i = 0; address && i < BUCKET_LIMIT; i++, address = bucket.head.next) {
		if (!bucket_read(process, address, &bucket))
			return false;
		is_new &= address != profile->newest;
		const struct cycle *published = &bucket.counts.published;
		struct runtime_heap_site site = {
			.key = address,
			.size = bucket.head.size,
			.interval = interval,
			.allocs = published->allocs,
			.live = published->allocs - MIN(published->frees, published->allocs),
			.frames = bucket.frames,
			.frame_count = returns_keep(process, bucket.frames,
						    is_new ? bucket.head.frame_count : 0),
		};
		for (size_t cycle = 0; cycle < FUTURE_CYCLES; cycle++)
			site.allocs += bucket.counts.future[cycle].allocs;
		fn(arg, &site);
	}
	profile->newest = first;
	return true;
}

void go_detach(struct runtime_process *process, void *state)
{
	const struct go_profile *profile = &((struct go *)state)->profile;
	/* After an exec, the read fails. */
	if (profile->switched_on && peek64(process, profile->rate) == GO_DEFAULT_HEAP_INTERVAL)
		runtime_switch_go_sampling(process, profile->rate, false);
}
