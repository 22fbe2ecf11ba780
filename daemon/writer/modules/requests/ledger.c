#include "writer/modules/requests/ledger.h"

#include "writer/modules/files.h"
#include "writer/modules/trigger.h"

#define NAME_LIMIT 2000
#define PEER_LIMIT 65536
#define OTHER_NAME "(other)"
/* A recording that runs for days must not keep the names of its first hour for good. */
#define FULL_TABLE_LIFE (600 * SEC)

struct ledger_entry {
	bool is_open;
	uint32_t name, peer; /* In the vocabularies. */
	uint32_t pid, tid;
	uint64_t file, began;
	struct event_request_start event;
};

/* 0 if the text is new and there are as many as the limit. */
static uint32_t vocabulary_add(struct vocabulary *words, struct bytes text, size_t limit)
{
	uint32_t id = intern_count(&words->texts) < limit
			      ? intern_add(&words->texts, text.data, text.size)
			      : intern_find(&words->texts, text.data, text.size);
	return vec_ensure(&words->strings, id + 1) ? id : 0;
}

static uint32_t vocabulary_string(struct vocabulary *words, struct encoder *encoder, uint32_t id)
{
	if (id && !words->strings.items[id])
		words->strings.items[id] = encoder_string(encoder, intern_get(&words->texts, id));
	return id ? words->strings.items[id] : 0;
}

static void vocabulary_deinit(struct vocabulary *words)
{
	intern_deinit(&words->texts);
	vec_deinit(&words->strings);
}

/* Straight to the encoder: the model has nothing to learn, and may be in the middle of an exit. */
static void start_write(struct ledger *ledger, struct ledger_entry *entry, uint64_t time,
			uint32_t cpu, uint32_t flags)
{
	struct encoder *encoder = writer_encoder(ledger->writer);
	struct tracer_event event;
	event.time = time;
	event.kind = EVENT_request_start;
	event.flags = flags;
	event.cpu = cpu;
	event.pid = entry->pid;
	event.tid = entry->tid;
	event.request_start = entry->event;
	event.request_start.name = vocabulary_string(&ledger->names, encoder, entry->name);
	event.request_start.peer = vocabulary_string(&ledger->peers, encoder, entry->peer);
	event.request_start.socket = flags ? 0 : files_string(ledger->writer, entry->file);
	event.request_start.elapsed_us = (time - MIN(time, entry->began)) / USEC;
	if (model_task(writer_model(ledger->writer), entry->tid))
		encoder_add(encoder, &event);
}

static struct ledger_entry *entry_take(struct ledger *ledger)
{
	if (ledger->free_ids.count)
		return &ledger->entries.items[ledger->free_ids.items[--ledger->free_ids.count]];
	size_t count = ledger->entries.count;
	if (count == REQUEST_ID_LIMIT || !vec_reserve(&ledger->free_ids, count + 1) ||
	    !vec_ensure(&ledger->entries, count + 1))
		return NULL;
	return &ledger->entries.items[count];
}

uint32_t ledger_start(struct ledger *ledger, const struct new_request *request,
		      const struct request_place *place)
{
	struct ledger_entry *entry = entry_take(ledger);
	if (!entry) {
		ledger_count(ledger, UNFOLLOWED_OPEN);
		return 0;
	}
	uint32_t id = (uint32_t)(entry - ledger->entries.items);
	const struct transfer *first = request->first, *last = request->last;
	*entry = (struct ledger_entry){
		.is_open = true,
		.name = vocabulary_add(&ledger->names, request->name, NAME_LIMIT),
		.peer = vocabulary_add(&ledger->peers, place->peer, PEER_LIMIT),
		.pid = last->pid,
		.tid = last->tid,
		.file = place->file,
		.began = first->time - first->call_us * USEC,
		.event = { id, .queued_us = first->queued_us, .goroutine = last->goroutine,
			   .protocol = request->protocol, .role = request->role,
			   .flags = request->flags | place->flags |
				    (first->after_poll ? REQUEST_AFTER_POLL : 0) },
	};
	if (!entry->name) {
		ledger_count(ledger, UNFOLLOWED_NAMES);
		entry->name = vocabulary_add(&ledger->names, bytes_of_string(OTHER_NAME), SIZE_MAX);
	}
	start_write(ledger, entry, writer_time(ledger->writer), last->cpu, 0);
	return id + 1;
}

void ledger_end(struct ledger *ledger, uint32_t number, enum request_outcome outcome,
		uint32_t status, const struct transfer *last)
{
	struct ledger_entry *entry = &ledger->entries.items[number - 1];
	bool lives = model_task(writer_model(ledger->writer), last->tid);
	struct tracer_event event;
	event.time = writer_time(ledger->writer);
	event.kind = EVENT_request_end;
	event.flags = 0;
	event.cpu = last->cpu;
	event.pid = lives ? last->pid : 0;
	event.tid = lives ? last->tid : 0;
	event.request_end = (struct event_request_end){
		number - 1,
		outcome,
		status,
		last->queued_us,
		.ago_us = (event.time - MIN(event.time, last->time)) / USEC,
	};
	encoder_add(writer_encoder(ledger->writer), &event);
	entry->is_open = false;
	ledger->free_ids.items[ledger->free_ids.count++] = number - 1;
	uint64_t start = entry->began - entry->event.queued_us * USEC;
	if (outcome != OUTCOME_UNCERTAIN)
		trigger_see_request(ledger->writer, intern_get(&ledger->names.texts, entry->name),
				    entry->event.flags, last->time - MIN(last->time, start),
				    &event);
}

void ledger_flush(struct ledger *ledger)
{
	for (size_t reason = 0; reason < UNFOLLOWED_REASON_COUNT; reason++) {
		if (!ledger->unfollowed[reason])
			continue;
		writer_emit(ledger->writer,
			    &(struct tracer_event){
				    .time = writer_time(ledger->writer),
				    .kind = EVENT_unfollowed,
				    .cpu = TRACER_NO_CPU,
				    .unfollowed = { reason, ledger->unfollowed[reason] },
			    });
		ledger->unfollowed[reason] = 0;
	}
}

/* Keeps only what the open requests use. */
static void vocabularies_renew(struct ledger *ledger)
{
	struct vocabulary names = { 0 }, peers = { 0 };
	vec_for_each(&ledger->entries, entry) {
		if (!entry->is_open)
			continue;
		entry->name = vocabulary_add(&names, intern_get(&ledger->names.texts, entry->name),
					     SIZE_MAX);
		entry->peer = vocabulary_add(&peers, intern_get(&ledger->peers.texts, entry->peer),
					     SIZE_MAX);
	}
	vocabulary_deinit(&ledger->names);
	vocabulary_deinit(&ledger->peers);
	ledger->names = names;
	ledger->peers = peers;
}

void ledger_checkpoint(struct ledger *ledger, uint64_t time)
{
	bool is_full = intern_count(&ledger->names.texts) >= NAME_LIMIT ||
		       intern_count(&ledger->peers.texts) >= PEER_LIMIT;
	ledger->names_since = ledger->names_since ?: time;
	if (is_full && time - ledger->names_since > FULL_TABLE_LIFE) {
		vocabularies_renew(ledger);
		ledger->names_since = time;
	}
	vec_for_each(&ledger->names.strings, string)
		*string = 0;
	vec_for_each(&ledger->peers.strings, string)
		*string = 0;
	vec_for_each(&ledger->entries, entry)
		if (entry->is_open)
			start_write(ledger, entry, time, TRACER_NO_CPU, EVENT_CHECKPOINT);
}

void ledger_deinit(struct ledger *ledger)
{
	path_tree_deinit(&ledger->paths);
	vec_deinit(&ledger->entries);
	vec_deinit(&ledger->free_ids);
	vocabulary_deinit(&ledger->names);
	vocabulary_deinit(&ledger->peers);
}
