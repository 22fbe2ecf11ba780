/* Adding events to the trace that an import writes. */
#include "perfdata/importer.h"

struct tracer_event import_event(struct importer *importer, enum event_kind kind,
				 const struct perf_sample *sample)
{
	importer->heap.size = 0;
	return (struct tracer_event){
		.time = importer->time,
		.kind = kind,
		.flags = sample && sample->time && sample->time < importer->time ? EVENT_LATE : 0,
		.cpu = sample ? sample->cpu : TRACER_NO_CPU,
		.pid = sample ? import_id(sample->pid) : 0,
		.tid = sample ? import_id(sample->tid) : 0,
	};
}

struct tracer_error *import_add(struct importer *importer, struct tracer_event *event)
{
	if (importer->heap.failed)
		return tracer_error_nomem();
	event->heap = event->heap ?: importer->heap.data;
	TRY(model_apply(&importer->model, event));
	encoder_add(importer->encoder, event);
	return NULL;
}

struct tracer_error *import_lost(struct importer *importer, const struct perf_sample *sample,
				 uint64_t count, const char *what, const char *cure)
{
	struct tracer_event event = import_event(importer, EVENT_lost, sample);
	event.pid = event.tid = 0;
	event.lost.count = count;
	event.lost.what = encoder_string(importer->encoder, bytes_of_string(what));
	event.lost.cure = encoder_string(importer->encoder, bytes_of_string(cure));
	return count ? import_add(importer, &event) : NULL;
}

struct tracer_error *import_unused(struct importer *importer, const char *what)
{
	uint32_t id = intern_add(&importer->unused, what, strlen(what));
	if (!id || !vec_ensure(&importer->unused_counts, id))
		return tracer_error_nomem();
	importer->unused_counts.items[id - 1]++;
	return NULL;
}
