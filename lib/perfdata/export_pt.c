#include "perfdata/export_pt.h"

#include "base/map_owned.h"
#include "insn/pt/events.h"
#include "insn/pt/psb.h"

#define RECORD_DATA_SIZE (256 * KIB)

struct out_stream {
	struct perf_auxtrace next;
	struct buf pending;
	bool started;
};

void export_pt_observe(struct export_pt *pt, const struct tracer_event *event)
{
	if (event->kind == EVENT_pt_config) {
		pt->present = true;
		pt->config = event->pt_config;
	} else if (event->pt_clock.mult && event->pt_clock.shift < 64) {
		pt->clock = event->pt_clock;
		if (!pt->first_clock.mult)
			pt->first_clock = pt->clock;
	}
}

uint64_t export_pt_time(const struct export_pt *pt, const struct tracer_event *event)
{
	if (event->kind == EVENT_pt_switch && event->pt_switch.tsc && pt->clock.mult)
		return pt_clock_time(&pt->first_clock, event->pt_switch.tsc);
	if (!memcmp(&pt->clock, &pt->first_clock, sizeof(pt->clock)))
		return event->time;
	return pt_clock_time(&pt->first_clock, pt_clock_tsc(&pt->clock, event->time));
}

/* perf learns from this which CPU's stream an AUX sample belongs to. */
static void put_id_index(struct perf_writer *writer)
{
	for (size_t event = 0; event < writer->events.count; event++) {
		for (uint32_t cpu = 0; cpu < writer->ids_per_event; cpu++) {
			uint64_t entry[] = { 1, perf_writer_id(writer, event, cpu), cpu, cpu,
					     UINT64_MAX };
			perf_record_begin(writer, PERF_USER_ID_INDEX, 0);
			buf_put(&writer->record, entry, sizeof(entry));
			perf_record_end(writer);
		}
	}
}

void export_pt_begin(struct export_pt *pt, struct perf_writer *writer)
{
	if (!pt->present)
		return;
	pt->clock = pt->first_clock;
	const struct event_pt_config *config = &pt->config;
	snprintf(pt->cpu_id, sizeof(pt->cpu_id), "GenuineIntel,%llu,%llu,%llu", config->family,
		 config->model, config->stepping);
	writer->strings[PERF_FEATURE_CPUID] = config->family ? pt->cpu_id : NULL;
	if (config->flags & PT_SAMPLED)
		put_id_index(writer);
	bool per_cpu = !(config->flags & PT_PER_THREAD);
	uint64_t info[PT_INFO_COUNT] = {
		[PT_INFO_PMU_TYPE] = EXPORT_PT_PMU_TYPE,
		[PT_INFO_TIME_SHIFT] = pt->clock.shift,
		[PT_INFO_TIME_MULT] = pt->clock.mult ?: 1,
		[PT_INFO_TIME_ZERO] = pt->clock.zero,
		[PT_INFO_HAS_TIME_ZERO] = pt->clock.mult != 0,
		[PT_INFO_TSC_MASK] = 1 << PT_CONFIG_TSC,
		[PT_INFO_NORETCOMP_MASK] = 1 << PT_CONFIG_NORETCOMP,
		[PT_INFO_SWITCHES] = per_cpu ? PT_SWITCHES_PER_TASK : 0,
		[PT_INFO_SNAPSHOT] = !!(config->flags & PT_SNAPSHOT),
		[PT_INFO_PER_CPU] = per_cpu,
		[PT_INFO_MTC_MASK] = 1 << PT_CONFIG_MTC,
		[PT_INFO_MTC_PERIOD_MASK] = 0xf << PT_CONFIG_MTC_PERIOD,
		[PT_INFO_CPUID_15_EBX] = config->cpuid_15_ebx,
		[PT_INFO_CPUID_15_EAX] = config->cpuid_15_eax,
		[PT_INFO_CYC_MASK] = 1 << PT_CONFIG_CYC,
		[PT_INFO_NONTURBO_RATIO] = config->nonturbo_ratio,
	};
	perf_record_begin(writer, PERF_USER_AUXTRACE_INFO, 0);
	perf_put(&writer->record, PERF_AUXTRACE_INTEL_PT);
	buf_put(&writer->record, info, sizeof(info));
	perf_record_end(writer);
}

/* Writes this many of the pending bytes. perf cannot read a packet that lies across two records. */
static void flush(struct perf_writer *writer, struct out_stream *stream, size_t size)
{
	static const char zeros[sizeof(uint64_t)];
	struct buf *pending = &stream->pending;
	if (!size)
		return;
	stream->next.size = ALIGN_UP(size, sizeof(zeros));
	perf_record_begin(writer, PERF_USER_AUXTRACE, 0);
	buf_put(&writer->record, &stream->next, sizeof(stream->next));
	perf_record_end(writer);
	fwrite(pending->data, 1, size, writer->records);
	fwrite(zeros, 1, stream->next.size - size, writer->records);
	stream->next.offset += size;
	pending->size -= size;
	memmove(pending->data, pending->data + size, pending->size);
}

static struct out_stream *stream_of(struct export_pt *pt, const struct tracer_event *event)
{
	struct out_stream *stream = map_get_zeroed(
		&pt->streams, pt_stream_key(event->cpu, event->tid), sizeof(*stream));
	if (stream && !stream->started) {
		stream->next.index = (uint32_t)pt->streams.count - 1;
		stream->next.cpu = event->cpu;
		stream->next.tid = event->cpu == TRACER_NO_CPU ? event->tid : PERF_NO_ID;
	}
	return stream;
}

struct tracer_error *export_pt_data(struct export_pt *pt, struct perf_writer *writer,
				    const struct tracer_event *event)
{
	struct out_stream *stream = stream_of(pt, event);
	if (!stream)
		return tracer_error_nomem();
	const struct event_pt_data *data = &event->pt_data;
	bool snapshot = pt->config.flags & PT_SNAPSHOT;
	if (!stream->started || data->flags & PT_DATA_GAP ||
	    data->offset != stream->next.offset + stream->pending.size) {
		flush(writer, stream, stream->pending.size);
		if (stream->started && !snapshot) {
			uint64_t status[] = { stream->next.offset, 0, PERF_AUX_FLAG_TRUNCATED };
			perf_record_begin(writer, PERF_RECORD_AUX, 0);
			buf_put(&writer->record, status, sizeof(status));
			perf_record_end_at(writer, event, export_pt_time(pt, event));
		}
		stream->next.offset = data->offset;
	}
	stream->started = true;
	stream->next.reference = data->tsc ?: pt_clock_tsc(&pt->clock, event->time);
	struct bytes bytes = event_bytes(event, data->data);
	buf_put(&stream->pending, bytes.data, bytes.size);
	/* To perf, each record of a snapshot is a snapshot. */
	struct psb psb;
	size_t from = MAX(RECORD_DATA_SIZE, stream->pending.size - bytes.size);
	if (!snapshot && !stream->pending.failed &&
	    psb_find(buf_bytes(&stream->pending), from, &psb))
		flush(writer, stream, psb.offset);
	return stream->pending.failed ? tracer_error_nomem() : NULL;
}

void export_pt_finish(struct export_pt *pt, struct perf_writer *writer)
{
	map_for_each(&pt->streams, entry) {
		struct out_stream *stream = entry->pointer;
		flush(writer, stream, stream->pending.size);
	}
}

void export_pt_deinit(struct export_pt *pt)
{
	map_for_each(&pt->streams, entry)
		buf_deinit(&((struct out_stream *)entry->pointer)->pending);
	map_free_all(&pt->streams);
}
