#include "probes/nesting.h"

#include "base/util.h"
#include "wire/call_cookie.h"

/* Only a chain of tail calls gets this deep, since it uses no stack. */
#define OPEN_LIMIT (1 << 20)
#define LEFT_LIMIT (1 << 18)

static struct call_frame *nesting_top(const struct nesting *nesting)
{
	return nesting->open.count ? &nesting->open.items[nesting->open.count - 1] : NULL;
}

/* If memory runs out, the call stays left for good, which is how it has been reported. */
static void left_remember(struct nesting *nesting, const struct call_frame *frame)
{
	if (nesting->left.count == LEFT_LIMIT) {
		nesting->left.count = 0;
		map_deinit(&nesting->left_by_sp);
	}
	struct map_entry *entry = map_insert(&nesting->left_by_sp, frame->sp);
	if (entry && entry->value)
		nesting->left.items[entry->value - 1] = *frame;
	else if (entry && vec_push(&nesting->left, *frame))
		entry->value = nesting->left.count;
}

static void top_end(struct nesting *nesting, enum call_ending how, const struct probe_hit *hit,
		    struct call_listener *listener)
{
	struct call_frame frame = nesting->open.items[--nesting->open.count];
	if (how != CALL_LEFT)
		frame.last_seen = MAX(hit->time, frame.last_seen);
	uint64_t duration = frame.last_seen - frame.start;
	map_find(&nesting->active, frame.function)->value--;
	struct call_frame *caller = nesting_top(nesting);
	if (caller) {
		caller->children_ns += duration;
		caller->last_seen = MAX(caller->last_seen, frame.last_seen);
	}
	if (how == CALL_LEFT || how == CALL_THROWN)
		left_remember(nesting, &frame);
	listener->end(listener, &(struct call_outcome){
					.function = frame.function,
					.depth = frame.depth,
					.how = how,
					.result = how == CALL_RETURNED ? hit->result : 0,
					.duration_ns = duration,
					.total_ns = frame.recursive ? 0 : duration,
					.self_ns = duration - MIN(frame.children_ns, duration),
				});
}

static void end_below(struct nesting *nesting, uint64_t sp, enum call_ending how,
		      const struct probe_hit *hit, struct call_listener *listener)
{
	while (nesting->open.count && nesting_top(nesting)->sp < sp)
		top_end(nesting, how, hit, listener);
}

/* The exits of a function that is reached by tail calls are hit for its other callers too. */
static bool frame_exits_at(const struct call_frame *frame, const struct probe_hit *hit)
{
	return frame && frame->sp == hit->sp &&
	       (frame->function == hit->function || frame->return_address == hit->return_address);
}

static void left_resume(struct nesting *nesting, enum call_ending how, const struct probe_hit *hit,
			struct call_listener *listener)
{
	const struct map_entry *entry = map_find(&nesting->left_by_sp, hit->sp);
	struct call_frame *frame =
		entry && entry->value ? &nesting->left.items[entry->value - 1] : NULL;
	if (!frame || !frame_exits_at(frame, hit))
		return;
	frame->sp = 0;
	uint64_t rest = hit->time - MIN(frame->last_seen, hit->time);
	listener->end(listener, &(struct call_outcome){
					.function = frame->function,
					.depth = (uint32_t)nesting->open.count,
					.how = how == CALL_RETURNED ? CALL_RESUMED : how,
					.result = hit->result,
					.duration_ns = frame->last_seen + rest - frame->start,
					.total_ns = rest,
					.self_ns = rest,
				});
}

static void nesting_exit(struct nesting *nesting, enum call_ending how, const struct probe_hit *hit,
			 struct call_listener *listener)
{
	end_below(nesting, hit->sp, CALL_LEFT, hit, listener);
	if (frame_exits_at(nesting_top(nesting), hit))
		end_below(nesting, hit->sp + 1, how, hit, listener);
	else
		left_resume(nesting, how, hit, listener);
}

static struct tracer_error *nesting_enter(struct nesting *nesting, const struct probe_hit *hit,
					  struct call_listener *listener)
{
	end_below(nesting, hit->sp, CALL_LEFT, hit, listener);
	struct call_frame *top = nesting_top(nesting);
	unsigned jump = top && top->sp == hit->sp ? top->jump : 0;
	if (jump)
		top->jump = 0;
	if (jump == SITE_LOOP)
		return NULL;
	if (!jump || nesting->open.count >= OPEN_LIMIT)
		end_below(nesting, hit->sp + 1, jump ? CALL_JUMPED : CALL_LEFT, hit, listener);

	struct map_entry *active = map_insert(&nesting->active, hit->function);
	struct call_frame frame = {
		.sp = hit->sp,
		.return_address = hit->return_address,
		.start = hit->time,
		.last_seen = hit->time,
		.function = hit->function,
		.depth = (uint32_t)nesting->open.count,
		.recursive = active && active->value,
	};
	if (!active || !vec_push(&nesting->open, frame))
		return tracer_error_nomem();
	active->value++;
	listener->begin(listener, &frame);
	return NULL;
}

struct tracer_error *nesting_hit(struct nesting *nesting, const struct probe_hit *hit,
				 struct call_listener *listener)
{
	/* The catching function called it, so it has the place of the outermost call thrown out. */
	if (hit->roles & SITE_CATCH)
		end_below(nesting, hit->sp + 1, CALL_THROWN, hit, listener);
	if (hit->roles & SITE_ENTRY)
		TRY(nesting_enter(nesting, hit, listener));
	if (hit->roles & (SITE_RETURN | SITE_LEAVE))
		nesting_exit(nesting, hit->roles & SITE_RETURN ? CALL_RETURNED : CALL_JUMPED, hit,
			     listener);
	if (hit->roles & (SITE_LOOP | SITE_TAIL)) {
		end_below(nesting, hit->sp, CALL_LEFT, hit, listener);
		if (frame_exits_at(nesting_top(nesting), hit))
			nesting_top(nesting)->jump = hit->roles & (SITE_LOOP | SITE_TAIL);
	}
	return NULL;
}

void nesting_finish(struct nesting *nesting, uint64_t time, struct call_listener *listener)
{
	while (nesting->open.count)
		top_end(nesting, CALL_UNFINISHED, &(struct probe_hit){ .time = time }, listener);
}

void nesting_deinit(struct nesting *nesting)
{
	vec_deinit(&nesting->open);
	vec_deinit(&nesting->left);
	map_deinit(&nesting->active);
	map_deinit(&nesting->left_by_sp);
}
