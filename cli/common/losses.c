#include "common/losses.h"

#include "base/intern.h"
#include "text/safe.h"
#include "text/units.h"

#define NOTES_SHOWN 10
#define NOTES_KEPT 1000

struct cause {
	uint64_t in_this_pass, count;
};

struct losses {
	struct tracer_reader *reader;
	struct intern cause_ids; /* Pairs of strings: what, and the cure. */
	VEC(struct cause) causes;
	struct intern notes;
	struct cause thinned_syscalls, thinned_switches;
};

static void cause_add(struct cause *cause, uint64_t count)
{
	cause->in_this_pass += count;
	cause->count = MAX(cause->count, cause->in_this_pass);
}

static void losses_notice(void *arg, const struct tracer_event *event)
{
	struct losses *losses = arg;
	if (event->kind == EVENT_note) {
		struct bytes text = event_bytes(event, event->note.text);
		if (intern_count(&losses->notes) < NOTES_KEPT)
			intern_add(&losses->notes, text.data, text.size);
		return;
	}
	if (event->kind == EVENT_thinned_syscalls)
		cause_add(&losses->thinned_syscalls, event->thinned_syscalls.calls);
	if (event->kind == EVENT_thinned_switches)
		cause_add(&losses->thinned_switches, event->thinned_switches.switches);
	if (event->kind != EVENT_lost)
		return;
	/* A cause that finds no memory still shows in the reader's total. */
	uint32_t key[] = { (uint32_t)event->lost.what, (uint32_t)event->lost.cure };
	uint32_t id = intern_add(&losses->cause_ids, key, sizeof(key));
	if (!id || !vec_ensure(&losses->causes, id))
		return;
	cause_add(&losses->causes.items[id - 1], event->lost.count);
}

struct losses *losses_create(struct tracer_reader *reader)
{
	struct losses *losses = calloc(1, sizeof(*losses));
	if (losses) {
		losses->reader = reader;
		reader_on_notice(reader, losses_notice, losses);
	}
	return losses;
}

void losses_destroy(struct losses *losses)
{
	if (!losses)
		return;
	intern_deinit(&losses->cause_ids);
	vec_deinit(&losses->causes);
	intern_deinit(&losses->notes);
	free(losses);
}

void losses_new_pass(struct losses *losses)
{
	vec_for_each(&losses->causes, cause)
		cause->in_this_pass = 0;
	losses->thinned_syscalls.in_this_pass = losses->thinned_switches.in_this_pass = 0;
}

static void sentence_finish(json_t *sentences, struct buf *text)
{
	json_array_append_new(sentences, json_string_nocheck(text_string(text)));
	text->size = 0;
}

static void thinned_describe(json_t *sentences, uint64_t count, const char *what,
			     const char *effect)
{
	scoped(buf_deinit) struct buf text = { 0 };
	if (!count)
		return;
	buf_printf(&text,
		   "%s %s came too fast to be written one by one, and were thinned: %s; to keep "
		   "each one, record less with -e, or raise --buffer",
		   human_count(count).text, what, effect);
	sentence_finish(sentences, &text);
}

void losses_describe(struct losses *losses, json_t *sentences)
{
	scoped(buf_deinit) struct buf text = { 0 };
	uint64_t unexplained = tracer_reader_lost(losses->reader);
	for (uint32_t i = 0; i < losses->causes.count; i++) {
		const uint32_t *key = (const void *)intern_get(&losses->cause_ids, i + 1).data;
		uint64_t count = losses->causes.items[i].count;
		buf_printf(&text, "lost %s event%s (%s), so figures may be too low: %s",
			   human_count(count).text, plural(count, "s"),
			   reader_string(losses->reader, key[0]),
			   reader_string(losses->reader, key[1]));
		sentence_finish(sentences, &text);
		unexplained -= MIN(count, unexplained);
	}
	if (unexplained) {
		buf_printf(
			&text,
			"lost %s event%s in parts of the trace that were not read, or around "
			"the point where --max-size ended it; 'tracectl dump --kind lost' may say "
			"why, and a larger --buffer may help",
			human_count(unexplained).text, plural(unexplained, "s"));
		sentence_finish(sentences, &text);
	}
	thinned_describe(sentences, losses->thinned_syscalls.count, "syscalls",
			 "totals include them, but they have no files, stacks or stalls");
	thinned_describe(
		sentences, losses->thinned_switches.count, "switches",
		"each thread's totals include them, but their waits are missing, and count "
		"as running in a request");
	for (uint32_t id = 1; id <= MIN(intern_count(&losses->notes), NOTES_SHOWN + 1); id++) {
		if (id <= NOTES_SHOWN)
			text_put_utf8(&text, intern_get(&losses->notes, id));
		else
			text_put(&text, "there are more notes: 'tracectl dump --kind note'");
		sentence_finish(sentences, &text);
	}
}
