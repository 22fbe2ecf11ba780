#include "writer/modules/call_ring.h"

#include "patch/plan.h"
#include "text/units.h"
#include "wire/call_hook.h"

#define CLOCK_TRIES 3
/* No hook's time is this far ahead of the writer's. */
#define FUTURE_TICKS (1ULL << 36)
#define WAIT_WORTH_TELLING (10 * MSEC)

static struct clock_pair *pair_at(struct call_ring *ring, uint64_t number)
{
	return &ring->pairs[number % CLOCK_PAIR_COUNT];
}

/* Of a few readings, the one that was least disturbed. */
static void pair_take(struct call_ring *ring)
{
	const struct patch_isa *isa = patch_isa_native();
	struct clock_pair pair = { 0 };
	for (uint64_t tries = 0, least = UINT64_MAX; tries < CLOCK_TRIES; tries++) {
		uint64_t before = isa->ticks(), ns = now_ns(), span = isa->ticks() - before;
		if (span < least)
			pair = (struct clock_pair){ before + span / 2, ns };
		least = MIN(least, span);
	}
	const struct clock_pair *last = pair_at(ring, ring->pair_count - 1);
	if (ring->pair_count && pair.ticks > last->ticks)
		pair.ns_per_tick =
			(double)(pair.ns - last->ns) / (double)(pair.ticks - last->ticks);
	*pair_at(ring, ring->pair_count++) = pair;
}

/* The first pair that is not before the ticks. Times between two pairs keep their order. */
static const struct clock_pair *pair_after(struct call_ring *ring, uint64_t ticks)
{
	uint64_t number = ring->pair_count - 1;
	while (number > 1 && ring->pair_count - number < CLOCK_PAIR_COUNT - 1 &&
	       pair_at(ring, number - 1)->ticks >= ticks)
		number--;
	return pair_at(ring, number);
}

static bool record_take(void *arg, uint32_t shard, struct record *header)
{
	struct call_ring *ring = arg;
	struct hook_record *record = (void *)header;
	uint64_t latest = pair_at(ring, ring->pair_count - 1)->ticks;
	if (header->kind != RAW_CALL_PATCHED || header->time > latest + FUTURE_TICKS ||
	    (header->size != HOOK_EXIT_SIZE && header->size != sizeof(*record))) {
		ring->strays++;
		return true;
	}
	if (header->time > latest)
		return false;
	const struct clock_pair *pair = pair_after(ring, header->time);
	uint64_t earlier = rounded((double)(pair->ticks - header->time) * pair->ns_per_tick);
	header->time = pair->ns - MIN(earlier, pair->ns);
	if (unlikely(record->waited))
		record->waited =
			rounded((double)MIN(record->waited, FUTURE_TICKS) * pair->ns_per_tick);
	writer_push(ring->writer, header);
	return true;
}

void call_ring_poll(struct call_ring *ring)
{
	if (!ring->reader.ring)
		return;
	pair_take(ring);
	uint64_t lost = user_ring_read(&ring->reader, record_take, ring);
	if (lost)
		writer_lost(ring->writer, "call", "the writer stalled; write to a faster disk",
			    lost);
	if (ring->strays)
		writer_lost(ring->writer, "call",
			    "the program's patches gave nonsense; try --call-method uprobes",
			    ring->strays);
	ring->strays = 0;
}

/* A thread that has not said hello is no target, as the child of a fork may not be. */
static void on_hit(struct writer *writer, void *state, const struct record *header)
{
	struct call_ring *ring = state;
	const struct hook_record *record = (const void *)header;
	const struct map_entry *thread =
		map_find(&ring->threads, hook_thread(header->pid, header->tid));
	const struct map_entry *cookie = map_find(&ring->cookies, record->key);
	if (!thread || ring->paused)
		return;
	if (!cookie || (cookie->value & SITE_ENTRY && header->size != sizeof(*record))) {
		ring->strays++;
		return;
	}
	struct raw_call hit = { *header,    cookie->value,	    0,
				record->sp, record->return_address, record->result };
	hit.header.pid = (uint32_t)(thread->value >> 32);
	hit.header.tid = (uint32_t)thread->value;
	if (cookie->value & SITE_ENTRY)
		memcpy(hit.args, record->args, sizeof(hit.args));
	ring->waited_ns += record->waited;
	ring->fn(ring->arg, &hit, record->waited);
}

/* A thread that was killed in the middle of a record has left its shard locked. */
static void thread_forget(struct call_ring *ring, uint32_t tid, bool has_ended)
{
	const struct map_entry *name = map_find(&ring->names, tid);
	if (!name)
		return;
	const struct map_entry *thread = map_find(&ring->threads, name->value);
	if (thread && (uint32_t)thread->value == tid) {
		if (has_ended)
			user_ring_unlock(&ring->reader, hook_owner(name->value));
		map_remove(&ring->threads, name->value);
	}
	map_remove(&ring->names, tid);
}

static void on_hello(struct writer *writer, void *state, const struct record *header)
{
	struct call_ring *ring = state;
	uint64_t name = ((const struct raw_call_hello *)header)->thread;
	thread_forget(ring, header->tid, false);
	struct map_entry *thread = map_insert(&ring->threads, name);
	struct map_entry *by_tid = map_insert(&ring->names, header->tid);
	if (!thread || !by_tid) {
		writer_fail(writer, tracer_error_nomem());
		return;
	}
	thread->value = hook_thread(header->pid, header->tid);
	by_tid->value = name;
}

static bool on_event(struct writer *writer, void *state, struct tracer_event *event)
{
	struct call_ring *ring = state;
	if (event->kind == EVENT_region)
		ring->paused = !event->region.recording;
	else
		thread_forget(ring,
			      event->kind == EVENT_exec ? (uint32_t)event->exec.old_tid
							: event->tid,
			      event->kind != EVENT_drop);
	return true;
}

static bool cookie_keep(struct call_ring *ring, uint64_t key, uint64_t cookie, unsigned roles)
{
	if (!(cookie & roles))
		return true;
	/* A trampoline calls the hook for a branch only if it is taken. */
	struct map_entry *entry = map_insert(&ring->cookies, key);
	if (entry)
		entry->value =
			COOKIE_MAKE(COOKIE_FUNCTION(cookie), CONDITION_ALWAYS, cookie & roles);
	return entry;
}

struct tracer_error *call_ring_learn(struct call_ring *ring, int fd, const probe_plan *plan)
{
	if (!ring->reader.ring || !plan->count)
		return NULL;
	uint64_t file_key = patch_file_key(fd);
	vec_for_each(plan, site)
		if (!cookie_keep(ring, hook_site_key(file_key, site->offset, true), site->cookie,
				 SITE_ENTRY_ROLES) ||
		    !cookie_keep(ring, hook_site_key(file_key, site->offset, false), site->cookie,
				 SITE_EXIT_ROLES))
			return tracer_error_nomem();
	return NULL;
}

struct tracer_error *call_ring_init(struct call_ring *ring, struct writer *writer,
				    patched_hit_fn *fn, void *arg)
{
	const struct recording *recording = writer_recording(writer);
	int fd = message_fd(&recording->request, "call_ring", 0);
	if (fd < 0 || !patch_isa_native())
		return NULL;
	ring->writer = writer;
	ring->fn = fn;
	ring->arg = arg;
	ring->paused = recording_flag(recording, "paused");
	pair_take(ring);
	writer_handle(writer, RAW_CALL_PATCHED, on_hit, ring);
	writer_handle(writer, RAW_CALL_HELLO, on_hello, ring);
	writer_observe(writer,
		       KIND_BIT(EVENT_exit) | KIND_BIT(EVENT_exec) | KIND_BIT(EVENT_drop) |
			       KIND_BIT(EVENT_region),
		       on_event, ring);
	return user_ring_reader_init(&ring->reader, fd);
}

void call_ring_finish(struct call_ring *ring)
{
	if (ring->waited_ns >= WAIT_WORTH_TELLING)
		writer_warn(ring->writer,
			    "calls came faster than they could be stored, and threads waited %s in "
			    "all; the calls' durations leave that out",
			    human_duration(ring->waited_ns).text);
}

void call_ring_deinit(struct call_ring *ring)
{
	user_ring_reader_deinit(&ring->reader);
	map_deinit(&ring->cookies);
	map_deinit(&ring->threads);
	map_deinit(&ring->names);
}
