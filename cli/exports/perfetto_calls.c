#include "exports/perfetto_calls.h"

#include <inttypes.h>

#include "base/map_owned.h"

struct open_slice {
	uint64_t start_ns, depth;
};

struct call_track {
	uint64_t id;
	uint64_t latest_ns; /* Nothing may be added before it, or slices would cross. */
	VEC(struct open_slice) open;
};

void perfetto_calls_deinit(struct perfetto_calls *calls)
{
	map_for_each(&calls->tracks, entry) {
		struct call_track *track = entry->pointer;
		if (track)
			vec_deinit(&track->open);
	}
	map_free_all(&calls->tracks);
}

/* A goroutine moves between threads; its track stays under the first. NULL without memory. */
static struct call_track *track_get(struct perfetto_calls *calls, const struct tracer_event *event)
{
	uint64_t context = event->call.context;
	struct map_entry *entry = map_insert(
		&calls->tracks, context ? hash_number(context) ^ event->pid : event->task->index);
	if (!entry || entry->pointer)
		return entry ? entry->pointer : NULL;
	char name[sizeof("calls of goroutine 0xffffffffffffffff")] = "calls";
	if (context)
		snprintf(name, sizeof(name), "calls of goroutine 0x%" PRIx64, context);
	struct call_track *track = entry->pointer = calloc(1, sizeof(*track));
	if (track)
		track->id = perfetto_thread_track(calls->perfetto, event->task, name);
	return track;
}

static bool slice_begin(struct perfetto *perfetto, struct call_track *track,
			const struct event_call *call, uint64_t time)
{
	const char *name = reader_string(perfetto->reader, (uint32_t)call->function);
	perfetto_event(perfetto, track->id, PERFETTO__EVENT__TYPE__BEGIN, time,
		       bytes_of_string(name), NULL, 0);
	track->latest_ns = MAX(track->latest_ns, time);
	return vec_push(&track->open, (struct open_slice){ time, call->depth });
}

/* end is NULL if nothing is known of how the call ended. */
static void slice_end(struct perfetto *perfetto, struct call_track *track,
		      const struct event_call_end *end, uint64_t time)
{
	bool returned = end && end->how <= CALL_RESUMED;
	track->latest_ns = MAX(track->latest_ns, time);
	track->open.count--;
	perfetto_event(perfetto, track->id, PERFETTO__EVENT__TYPE__END, track->latest_ns,
		       bytes_of_string(""), returned ? "ret" : NULL,
		       returned ? (int64_t)end->ret : 0);
}

static const struct open_slice *innermost(const struct call_track *track)
{
	return track->open.count ? &track->open.items[track->open.count - 1] : NULL;
}

static void slices_end_from(struct perfetto *perfetto, struct call_track *track, uint64_t depth,
			    uint64_t time)
{
	while (track->open.count && innermost(track)->depth >= depth)
		slice_end(perfetto, track, NULL, time);
}

/* For a call that began before the range, that was resumed, or whose start was lost. */
static uint64_t unseen_start(const struct perfetto *perfetto, const struct call_track *track,
			     const struct tracer_event *event)
{
	const struct event_call_end *end = &event->call_end;
	uint64_t length = end->how == CALL_RESUMED ? end->total_ns : end->duration_ns;
	uint64_t start = event->time - MIN(length, event->time);
	uint64_t from = reader_from_ns(perfetto->reader);
	/* Callers are written after their callees here, so a tie would nest them inside out. */
	if (start < from && !track->open.count)
		return MIN(from + end->depth, event->time);
	return MAX(start, track->latest_ns);
}

struct tracer_error *perfetto_calls_add(struct perfetto_calls *calls,
					const struct tracer_event *event)
{
	struct perfetto *perfetto = calls->perfetto;
	struct call_track *track = track_get(calls, event);
	if (!track)
		return tracer_error_nomem();
	/* The two kinds begin with the same fields. */
	const struct event_call *call = &event->call;
	if (event->kind == EVENT_call) {
		slices_end_from(perfetto, track, call->depth, event->time);
		return slice_begin(perfetto, track, call, event->time) ? NULL
								       : tracer_error_nomem();
	}

	uint64_t end = event->time;
	slices_end_from(perfetto, track, call->depth + 1, end);
	const struct open_slice *slice = innermost(track);
	/* A call that was left is reported only when the next probe shows that. */
	if (slice && slice->depth == call->depth)
		end = MIN(end, slice->start_ns + event->call_end.duration_ns);
	else if (!slice_begin(perfetto, track, call, unseen_start(perfetto, track, event)))
		return tracer_error_nomem();
	slice_end(perfetto, track, &event->call_end, end);
	return NULL;
}

void perfetto_calls_finish(struct perfetto_calls *calls)
{
	map_for_each(&calls->tracks, entry)
		slices_end_from(calls->perfetto, entry->pointer, 0,
				reader_to_ns(calls->perfetto->reader));
}
