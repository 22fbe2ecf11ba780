/* What the page draws flame graphs of: samples and waits one by one, and the heap by stack. */
#include "analysis/cpu/samples.h"
#include "analysis/latency/wait_groups.h"
#include "analysis/latency/wait_purpose.h"
#include "page/series.h"
#include "query/walk.h"
#include "syscall/table.h"
#include "text/safe.h"
#include "views/weights.h"

struct samples {
	struct page_series series;
	const char *event;
};

static struct tracer_error *sample_add(void *arg, const struct tracer_event *event)
{
	struct samples *samples = arg;
	struct page *page = samples->series.page;
	if (reader_string(page->reader, (uint32_t)event->sample.event) != samples->event)
		return NULL;
	struct series_event sample = { event->pid, event->tid, .end_ns = event->time,
				       .weight = sample_weight(event) };
	TRY(call_tree_node(&page->tree, page->reader, (uint32_t)event->sample.stack,
			   &sample.key.words[0]));
	return page_series_add(&samples->series, &sample);
}

static void samples_deinit(struct samples *samples)
{
	page_series_deinit(&samples->series);
}

static struct tracer_error *samples_put(struct page *page)
{
	if (!page->totals->counts[EVENT_sample])
		return NULL;
	scoped_weights weights = { 0 };
	TRY(weights_read(page->input, MEASURE_CPU, &weights));
	scoped(samples_deinit) struct samples samples = { { page }, weights.event };
	TRY(input_restart(page->input));
	reader_keep_only(page->reader, KEEP_IDS);
	TRY(events_for_each(page->reader, KIND_BIT(EVENT_sample), sample_add, &samples));
	return page_series_put(&samples.series, "samples");
}

enum wait_mark {
	WAIT_IS_SAMPLED = 1,
	WAIT_IS_IDLE = 2,
};

struct waits {
	struct page_series series;
	struct intern pools;
	struct purposes purposes;
};

static void waits_deinit(struct waits *waits)
{
	page_series_deinit(&waits->series);
	intern_deinit(&waits->pools);
	purposes_deinit(&waits->purposes);
}

static struct tracer_error *wait_add(void *arg, const struct wait_span *span)
{
	struct waits *waits = arg;
	struct page *page = waits->series.page;
	struct wait_pool_key pool = wait_pool_of(span);
	uint32_t pool_id = intern_add(&waits->pools, &pool, sizeof(pool));
	if (!pool_id)
		return tracer_error_nomem();
	bool idle =
		wait_is_idle(page->reader, purpose_of(&waits->purposes, page->reader, span), span);
	char buffer[SYSCALL_NAME_SIZE];
	const char *syscall = span->syscall ? syscall_name(span->syscall - 1, buffer) : NULL;
	struct series_event wait = {
		.pid = span->task->pid,
		.tid = span->task->tid,
		.key = { { page_stack(page, span->stack), pool_id,
			   (span->sampled ? WAIT_IS_SAMPLED : 0) | (idle ? WAIT_IS_IDLE : 0),
			   span->waker.tid, page_text(page, syscall) } },
		.end_ns = span->end_ns,
		.duration_ns = span->end_ns - span->start_ns,
		.weight = span->sampled ? span->weight_ns : 0,
	};
	return page_series_add(&waits->series, &wait);
}

static struct tracer_error *waits_put(struct page *page)
{
	if (!(page->totals->kinds & view_find("waits", NULL)->kinds) &&
	    !source_was_recorded(page->reader, "sched"))
		return NULL;
	scoped(waits_deinit) struct waits waits = { { page } };
	TRY(input_restart(page->input));
	TRY(waits_walk(page->reader, &(struct wait_receiver){ &waits, wait_add }));
	return page_series_put(&waits.series, "waits");
}

static struct tracer_error *heap_put(struct page *page, enum measure_id measure)
{
	const struct rows *rows;
	scoped_weights weights = { 0 };
	TRY(page_run_view(page, measures[measure].view, measures[measure].by, &rows));
	if (rows->dropped)
		TRY(weights_read(page->input, measure, &weights));
	else
		TRY(weights_of_rows(rows, measure, &weights));
	if (!weights.total)
		return NULL;
	json_put_open(&page->data, measure_names[measure], "[");
	map_for_each(&weights.weights, entry) {
		json_put_number(&page->data, NULL, page_stack(page, (uint32_t)entry->key));
		json_put_number(&page->data, NULL, entry->value);
	}
	text_put(&page->data, "]");
	return NULL;
}

struct tracer_error *page_put_flames(struct page *page)
{
	TRY(samples_put(page));
	TRY(waits_put(page));
	json_put_open(&page->data, "weights", "{");
	TRY(heap_put(page, MEASURE_HEAP));
	TRY(heap_put(page, MEASURE_LIVE));
	text_put(&page->data, "}");
	return NULL;
}
