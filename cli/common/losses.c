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
	bool is_window;
	uint64_t from_ns;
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
	/* Sums follow what they stand for. */
	if (event->kind == EVENT_thinned_syscalls && event->time >= losses->from_ns)
		cause_add(&losses->thinned_syscalls, event->thinned_syscalls.calls);
	if (event->kind == EVENT_thinned_switches && event->time >= losses->from_ns)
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

void losses_narrow(struct losses *losses, bool is_window)
{
	losses->is_window = is_window;
	losses->from_ns = reader_from_ns(losses->reader);
	losses->thinned_syscalls = losses->thinned_switches = (struct cause){ 0 };
}

static void sentence_finish(json_t *sentences, struct buf *text)
{
	json_array_append_new(sentences, json_string_nocheck(text_string(text)));
	text->size = 0;
}

static void thinned_describe(const struct losses *losses, bool for_export, json_t *sentences,
			     uint64_t count, const char *what, const char *lack)
{
	scoped(buf_deinit) struct buf text = { 0 };
	if (!count)
		return;
	buf_printf(&text, "%s %s came too fast to be written one by one, and were thinned: ",
		   human_count(count).text, what);
	if (for_export)
		text_put(&text, "the export has no events for them");
	else if (!reader_selects_cpu(losses->reader, TRACER_NO_CPU))
		text_put(&text, "their CPUs are not known, so these figures leave them out");
	else
		buf_printf(&text, "totals include them, %sbut %s",
			   losses->is_window ? "placed to within 0.2 s, " : "", lack);
	text_put(&text, "; to keep each one, record less with -e, or raise --buffer");
	sentence_finish(sentences, &text);
}

void losses_describe(struct losses *losses, bool for_export, json_t *sentences)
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
	thinned_describe(losses, for_export, sentences, losses->thinned_syscalls.count, "syscalls",
			 "they have no files, stacks or stalls");
	thinned_describe(losses, for_export, sentences, losses->thinned_switches.count, "switches",
			 "their waits are missing, and count as running in a request");
	for (uint32_t id = 1; id <= MIN(intern_count(&losses->notes), NOTES_SHOWN + 1); id++) {
		if (id <= NOTES_SHOWN)
			text_put_utf8(&text, intern_get(&losses->notes, id));
		else
			text_put(&text, "there are more notes: 'tracectl dump --kind note'");
		sentence_finish(sentences, &text);
	}
}
