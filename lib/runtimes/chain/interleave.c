#include "runtimes/chain/interleave.h"

struct walk {
	const struct native_frame *frames;
	size_t count; /* Without the mark of a cut. */
	bool cut;
};

static uint64_t frame_size(const struct walk *walk, size_t index)
{
	return index + 1 < walk->count ? walk->frames[index + 1].sp - walk->frames[index].sp : 0;
}

static bool is_loop(const struct chain_loop *loop, const struct walk *walk, size_t index,
		    bool by_size)
{
	return chain_loop_runs(loop, &walk->frames[index]) ||
	       (by_size && walk->frames[index].in_runtime && loop->frame_size &&
		frame_size(walk, index) == loop->frame_size);
}

static size_t count_loops(struct chain_loop *loop, const struct walk *walk, bool by_size)
{
	size_t count = 0;
	for (size_t i = 0; i < walk->count; i++) {
		count += is_loop(loop, walk, i, by_size);
		if (!walk->frames[i].interrupted && frame_size(walk, i) &&
		    chain_loop_runs(loop, &walk->frames[i]))
			loop->frame_size = frame_size(walk, i);
	}
	return count;
}

/* For a group whose own frame cannot be told. */
static size_t next_in_runtime(const struct walk *walk, size_t from)
{
	for (size_t i = from; i < walk->count; i++)
		if (walk->frames[i].in_runtime)
			return i;
	return from;
}

/* The nth call of the loop runs the nth group. */
static void place_by_order(struct chain_loop *loop, const struct walk *walk,
			   struct chain_group *groups, size_t count)
{
	size_t loops = count_loops(loop, walk, false), next = 0, owner = 0;
	bool by_size = loops < count;
	if (by_size)
		loops = count_loops(loop, walk, true);
	/* The innermost call may not have linked its frame yet, or has already unlinked it. */
	bool skip = !walk->cut && loops == count + 1;
	for (size_t i = 0; i < count; i++) {
		while (next < walk->count && (!is_loop(loop, walk, next, by_size) || skip))
			skip &= !is_loop(loop, walk, next++, by_size);
		if (next < walk->count)
			owner = next++;
		else
			owner = walk->cut ? walk->count + 1 : next_in_runtime(walk, owner);
		groups[i].owner = owner;
	}
}

/* With no loop to go by, a group ends where the interpreter has called a library that called back.
 */
static void place_by_runs(const struct walk *walk, struct chain_group *groups, size_t count)
{
	size_t owner = next_in_runtime(walk, 0);
	for (size_t i = 0; i < count; i++) {
		groups[i].owner = owner;
		size_t end = owner;
		while (end < walk->count && walk->frames[end].in_runtime)
			end++;
		end = next_in_runtime(walk, end);
		if (end < walk->count && walk->frames[end].in_runtime)
			owner = end;
	}
}

static void place_by_address(const struct walk *walk, struct chain_group *groups, size_t count)
{
	size_t owner = 0;
	for (struct chain_group *group = groups; group < groups + count; group++) {
		size_t i = owner;
		while (i < walk->count &&
		       group->address - walk->frames[i].sp >= frame_size(walk, i))
			i++;
		if (i < walk->count)
			owner = i;
		else if (walk->cut && group->address)
			owner = walk->count + 1;
		else
			owner = next_in_runtime(walk, owner);
		group->owner = owner;
	}
}

void chain_interleave(struct chain_loop *loop, const struct native_frame *frames,
		      size_t frame_count, struct chain_group *groups, size_t group_count)
{
	bool cut = frame_count && !frames[frame_count - 1].ip;
	struct walk walk = { frames, frame_count - cut, cut };
	if (group_count && groups[0].address)
		place_by_address(&walk, groups, group_count);
	else if (!loop->size)
		place_by_runs(&walk, groups, group_count);
	else
		place_by_order(loop, &walk, groups, group_count);
}
