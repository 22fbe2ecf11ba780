#include "perfdata/writer.h"

#include "base/temporary.h"

/* The first with aux_sample_size. An older perf refuses an attr that is larger than its own. */
#define ATTR_SIZE PERF_ATTR_SIZE_VER6

struct tracer_error *perf_writer_open(struct perf_writer *writer)
{
	scoped_fd fd = -1;
	TRY(temporary_open(&fd));
	if (!(writer->records = fdopen(fd, "w+")))
		return tracer_error_nomem();
	take_fd(fd);
	return NULL;
}

void perf_writer_deinit(struct perf_writer *writer)
{
	fclose_pointee(&writer->records);
	vec_deinit(&writer->events);
	buf_deinit(&writer->record);
}

void perf_put_padded(struct buf *out, struct bytes bytes, bool text)
{
	static const char zeros[sizeof(uint64_t)];
	buf_put(out, bytes.data, bytes.size);
	buf_put(out, zeros, ALIGN_UP(bytes.size + text, sizeof(zeros)) - bytes.size);
}

void perf_record_begin(struct perf_writer *writer, uint32_t type, uint16_t misc)
{
	writer->record.size = 0;
	perf_put_pair(&writer->record, type, misc);
}

void perf_record_end(struct perf_writer *writer)
{
	struct buf *record = &writer->record;
	if (record->failed)
		return;
	uint16_t size = (uint16_t)record->size;
	memcpy(record->data + offsetof(struct perf_event_header, size), &size, sizeof(size));
	fwrite(record->data, 1, size, writer->records);
}

void perf_record_end_at(struct perf_writer *writer, const struct tracer_event *event, uint64_t time)
{
	perf_put_pair(&writer->record, event->pid, event->tid);
	perf_put(&writer->record, time);
	perf_put(&writer->record, event->cpu == TRACER_NO_CPU ? 0 : event->cpu);
	perf_put(&writer->record, perf_writer_id(writer, 0, 0));
	perf_record_end(writer);
}

static void put_u32(struct buf *out, size_t n)
{
	buf_put(out, &(uint32_t){ (uint32_t)n }, sizeof(uint32_t));
}

static void put_string(struct buf *out, const char *text)
{
	put_u32(out, ALIGN_UP(strlen(text) + 1, sizeof(uint64_t)));
	perf_put_padded(out, bytes_of_string(text), true);
}

static void put_attr(struct buf *out, struct perf_event_attr attr)
{
	attr.size = ATTR_SIZE;
	attr.sample_type |= PERF_WRITER_FIELDS;
	attr.sample_id_all = 1;
	buf_put(out, &attr, ATTR_SIZE);
}

static void put_ids(struct buf *out, const struct perf_writer *writer, size_t event)
{
	for (uint32_t cpu = 0; cpu < writer->ids_per_event; cpu++)
		perf_put(out, perf_writer_id(writer, event, cpu));
}

static void put_feature(struct buf *out, const struct perf_writer *writer, unsigned feature)
{
	if (feature == PERF_FEATURE_NRCPUS) {
		perf_put_pair(out, writer->cpu_count, writer->cpu_count);
	} else if (feature == PERF_FEATURE_EVENT_DESC) {
		perf_put_pair(out, (uint32_t)writer->events.count, ATTR_SIZE);
		for (size_t i = 0; i < writer->events.count; i++) {
			put_attr(out, writer->events.items[i].attr);
			put_u32(out, writer->ids_per_event);
			put_string(out, writer->events.items[i].name);
			put_ids(out, writer, i);
		}
	} else {
		put_string(out, writer->strings[feature]);
	}
}

/* The table of the features' sections, then the sections, for a place at this offset. */
static void put_features(struct buf *out, const struct perf_writer *writer, uint64_t features,
			 uint64_t offset)
{
	scoped(buf_deinit) struct buf sections = { 0 };
	offset += (uint64_t)__builtin_popcountll(features) * sizeof(struct perf_section);
	for (; features; features &= features - 1) {
		size_t start = sections.size;
		put_feature(&sections, writer, (unsigned)__builtin_ctzll(features));
		perf_put(out, offset + start);
		perf_put(out, sections.size - start);
	}
	buf_put(out, sections.data, sections.size);
	out->failed |= sections.failed;
}

/* All that precedes the records. */
static void put_front(struct buf *out, const struct perf_writer *writer, struct perf_header *header)
{
	size_t count = writer->events.count, ids_size = writer->ids_per_event * sizeof(uint64_t);
	header->attrs = (struct perf_section){ sizeof(*header) + count * ids_size,
					       count * header->attr_size };
	header->data.offset = header->attrs.offset + header->attrs.size;
	buf_put(out, header, sizeof(*header));
	for (size_t i = 0; i < count; i++)
		put_ids(out, writer, i);
	for (size_t i = 0; i < count; i++) {
		put_attr(out, writer->events.items[i].attr);
		perf_put(out, sizeof(*header) + i * ids_size);
		perf_put(out, ids_size);
	}
}

struct tracer_error *perf_writer_finish(struct perf_writer *writer, FILE *out)
{
	if (fflush(writer->records) || ferror(writer->records))
		return tracer_error_create(errno, "write a temporary file (set TMPDIR to move it)");
	struct perf_header header = {
		.size = sizeof(header),
		.attr_size = ATTR_SIZE + sizeof(struct perf_section),
		.data.size = (uint64_t)ftello(writer->records),
		.features = { 1 << PERF_FEATURE_NRCPUS | 1 << PERF_FEATURE_EVENT_DESC },
	};
	memcpy(header.magic, PERF_MAGIC, sizeof(header.magic));
	for (size_t i = 0; i < ARRAY_SIZE(writer->strings); i++)
		header.features[0] |= (uint64_t)(writer->strings[i] != NULL) << i;
	scoped(buf_deinit) struct buf front = { 0 };
	scoped(buf_deinit) struct buf back = { 0 };
	put_front(&front, writer, &header);
	put_features(&back, writer, header.features[0], header.data.offset + header.data.size);
	if (front.failed || back.failed || writer->record.failed)
		return tracer_error_nomem();

	fwrite(front.data, 1, front.size, out);
	rewind(writer->records);
	char block[64 * KIB];
	for (size_t size; (size = fread(block, 1, sizeof(block), writer->records));)
		fwrite(block, 1, size, out);
	fwrite(back.data, 1, back.size, out);
	return ferror(writer->records) ? tracer_error_create(errno, "read a temporary file") : NULL;
}
