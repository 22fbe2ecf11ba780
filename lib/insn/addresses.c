#include "insn/addresses.h"

#include "base/intern.h"

struct place {
	const struct insn *insn;
	uint64_t times;
};

struct places {
	struct intern keys;
	VEC(struct place) all; /* By the key's id, less 1. */
};

static void places_deinit(struct places *places)
{
	intern_deinit(&places->keys);
	vec_deinit(&places->all);
}

static struct tracer_error *add_insn(void *arg, const struct insn *insn, uint64_t times,
				     uint64_t calls)
{
	struct places *places = arg;
	uint64_t key[] = { insn->function->index, insn->address };
	uint32_t id = intern_add(&places->keys, key, sizeof(key));
	if (!id || !vec_ensure(&places->all, id))
		return tracer_error_nomem();
	places->all.items[id - 1].insn = insn;
	places->all.items[id - 1].times += times;
	return NULL;
}

struct tracer_error *insn_counts_by_address(
	const struct insn_stream *stream,
	struct tracer_error *(*fn)(void *arg, const struct insn *insn, uint64_t times), void *arg)
{
	scoped(places_deinit) struct places places = { 0 };
	TRY(insn_stream_counts(stream, add_insn, &places));
	vec_for_each(&places.all, place)
		if (place->times)
			TRY(fn(arg, place->insn, place->times));
	return NULL;
}
