/*
 * Replays the accesses of `tracectl record -e insn` through one data cache with LRU replacement.
 *
 *	cc -O2 cache_simulator.c $(pkg-config --cflags --libs tracer) -o cache_simulator
 *	./cache_simulator trace.trc [KIB [WAYS]]
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tracer.h>

#define LINE_SIZE 64

struct cache {
	uint64_t sets, ways;
	uint64_t *lines; /* Each set's, the most recently used first; 0 where there is none yet. */
	uint64_t instructions, accesses[2], misses[2]; /* Reads, then writes. */
};

static bool cache_misses(struct cache *cache, uint64_t line)
{
	uint64_t *set = &cache->lines[(line & (cache->sets - 1)) * cache->ways];
	uint64_t carried = line;
	for (uint64_t way = 0; way < cache->ways; way++) {
		uint64_t displaced = set[way];
		set[way] = carried;
		if (displaced == line)
			return false;
		carried = displaced;
	}
	return true;
}

/* An access that straddles lines touches each, and misses at most once. */
static void cache_access(struct cache *cache, const struct tracer_access *access)
{
	bool missed = false;
	uint64_t last = (access->addr + access->size - 1) / LINE_SIZE;
	for (uint64_t line = access->addr / LINE_SIZE; line <= last; line++)
		missed |= cache_misses(cache, line);
	cache->accesses[access->write]++;
	cache->misses[access->write] += missed;
}

static struct tracer_error *replay(struct tracer_reader *reader, struct cache *cache)
{
	struct tracer_insn_reader *insns = NULL;
	const struct tracer_insn *insn;
	struct tracer_error *err = tracer_insn_reader_create(reader, &insns);
	while (!err && !(err = tracer_insn_reader_next(insns, &insn)) && insn) {
		cache->instructions++;
		for (uint32_t i = 0; i < insn->access_count; i++)
			cache_access(cache, &insn->accesses[i]);
	}
	if (!err && tracer_reader_warning(reader))
		fprintf(stderr, "warning: %s\n", tracer_reader_warning(reader));
	if (!err && (tracer_reader_lost(reader) || tracer_insn_reader_skipped(insns)))
		fprintf(stderr, "warning: part of the execution is missing from the trace\n");
	tracer_insn_reader_destroy(insns);
	return err;
}

int main(int argc, char **argv)
{
	uint64_t lines = (argc > 2 ? strtoull(argv[2], NULL, 10) : 32) * 1024 / LINE_SIZE;
	struct cache cache = { .ways = argc > 3 ? strtoull(argv[3], NULL, 10) : 8 };
	cache.sets = cache.ways && lines % cache.ways == 0 ? lines / cache.ways : 0;
	if (argc < 2 || argc > 4 || !cache.sets || cache.sets & (cache.sets - 1)) {
		fprintf(stderr, "usage: %s TRACE [KIB [WAYS]], with a power of two of sets\n",
			*argv);
		return 2;
	}
	if (!(cache.lines = calloc(lines, sizeof(*cache.lines)))) {
		perror("allocate the cache");
		return 1;
	}

	struct tracer_reader *reader = NULL;
	struct tracer_error *err = tracer_reader_open(argv[1], &reader);
	if (!err)
		err = replay(reader, &cache);
	tracer_reader_close(reader);
	free(cache.lines);
	if (err) {
		fprintf(stderr, "%s\n", tracer_error_message(err));
		tracer_error_destroy(err);
		return 1;
	}
	printf("instructions %" PRIu64 "\n", cache.instructions);
	printf("reads %" PRIu64 "\nread_misses %" PRIu64 "\n", cache.accesses[0], cache.misses[0]);
	printf("writes %" PRIu64 "\nwrite_misses %" PRIu64 "\n", cache.accesses[1],
	       cache.misses[1]);
	return 0;
}
