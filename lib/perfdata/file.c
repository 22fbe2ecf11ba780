#include "perfdata/file.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/buf.h"

#define READ_SIZE (256 * KIB)
#define SECTION_LIMIT (64 * MIB)
#define UNBOUNDED UINT64_MAX

/* Bytes that are consumed from the front. */
struct window {
	struct buf buf;
	size_t pos;
};

struct perf_file {
	int fd;
	uint64_t size;	 /* Of a regular file. */
	uint64_t offset; /* Of the first byte of `stored` that is not consumed. */
	uint64_t unread; /* Of the data section, or UNBOUNDED. */
	uint64_t payload;
	struct window stored, inflated;
	ZSTD_DStream *zstd;
	ZSTD_inBuffer deflated; /* In `stored`, which does not move until this is used up. */
	bool inflating;
	struct perf_meta meta;
	char damage[128];
};

static size_t window_left(const struct window *window)
{
	return window->buf.size - window->pos;
}

static struct bytes window_take(struct window *window, size_t size)
{
	window->pos += size;
	return (struct bytes){ window->buf.data + window->pos - size, size };
}

static bool window_make_room(struct window *window)
{
	if (window->pos)
		memmove(window->buf.data, window->buf.data + window->pos, window_left(window));
	window->buf.size -= window->pos;
	window->pos = 0;
	return buf_reserve(&window->buf, READ_SIZE);
}

/* The header at the window's front, or one of size 0 if there is none yet. */
static struct perf_event_header window_header(const struct window *window)
{
	struct perf_event_header header = { 0 };
	if (window_left(window) >= sizeof(header))
		memcpy(&header, window->buf.data + window->pos, sizeof(header));
	return header;
}

static void set_damage(struct perf_file *file, const char *what)
{
	if (!file->damage[0])
		snprintf(file->damage, sizeof(file->damage), "%s at offset %" PRIu64, what,
			 file->offset);
}

/* Reads until `stored` has that many bytes, or the data ends. */
static struct tracer_error *fill(struct perf_file *file, size_t wanted)
{
	struct buf *buf = &file->stored.buf;
	while (window_left(&file->stored) < wanted && file->unread) {
		if (!window_make_room(&file->stored))
			return tracer_error_nomem();
		ssize_t size = read(file->fd, buf->data + buf->size, MIN(READ_SIZE, file->unread));
		if (size < 0 && errno == EINTR)
			continue;
		if (size < 0 && errno == EISDIR)
			return tracer_error_create(-EISDIR,
						   "it is a directory; if `perf record --kcore` "
						   "made it, name the file `data` in it");
		if (size < 0)
			return tracer_error_create(errno, "read");
		if (!size && file->unread != UNBOUNDED)
			set_damage(file, "it is cut short");
		if (!size || file->unread != UNBOUNDED)
			file->unread = size ? file->unread - (size_t)size : 0;
		buf->size += (size_t)size;
	}
	return NULL;
}

static struct bytes consume(struct perf_file *file, size_t size)
{
	file->offset += size;
	return window_take(&file->stored, size);
}

static struct tracer_error *read_section(struct perf_file *file, struct perf_section section,
					 const char *what, struct buf *out)
{
	if (section.offset > file->size || section.size > file->size - section.offset ||
	    section.size > SECTION_LIMIT)
		return tracer_error_create(-EBADMSG, "its %s are cut short or damaged", what);
	out->size = 0;
	if (!buf_reserve(out, section.size + 1))
		return tracer_error_nomem();
	ssize_t size = pread(file->fd, out->data, section.size, (off_t)section.offset);
	if (size < 0)
		return tracer_error_create(errno, "read its %s", what);
	out->size = (size_t)size;
	return NULL;
}

static struct tracer_error *read_events(struct perf_file *file, const struct perf_header *header)
{
	scoped(buf_deinit) struct buf attrs = { 0 };
	scoped(buf_deinit) struct buf ids = { 0 };
	uint64_t id_bytes = 0;
	TRY(read_section(file, header->attrs, "events", &attrs));
	for (struct cursor cur = cursor_of(buf_bytes(&attrs)); cursor_left(&cur);) {
		struct perf_section section;
		struct bytes attr = cursor_take(&cur, header->attr_size - sizeof(section));
		cursor_read(&cur, sizeof(section), &section);
		if (cur.failed || (id_bytes += section.size) > file->size)
			return tracer_error_create(-EBADMSG, "its events are damaged");
		TRY(read_section(file, section, "events", &ids));
		TRY(perf_meta_add_event(&file->meta, attr, buf_bytes(&ids)));
	}
	return NULL;
}

static bool has_feature(const struct perf_header *header, unsigned feature)
{
	return header->features[feature / 64] >> feature % 64 & 1;
}

static struct tracer_error *read_features(struct perf_file *file, const struct perf_header *header)
{
	scoped(buf_deinit) struct buf bytes = { 0 };
	struct perf_section entry = { header->data.offset + header->data.size, sizeof(entry) };
	for (unsigned feature = 0; feature <= PERF_FEATURE_EVENT_DESC; feature++) {
		if (!has_feature(header, feature))
			continue;
		struct perf_section section;
		TRY(read_section(file, entry, "features", &bytes));
		struct cursor cur = cursor_of(buf_bytes(&bytes));
		cursor_read(&cur, sizeof(section), &section);
		TRY(read_section(file, section, "features", &bytes));
		TRY(perf_meta_add_feature(&file->meta, feature, buf_bytes(&bytes)));
		entry.offset += sizeof(entry);
	}
	return NULL;
}

static struct tracer_error *open_sections(struct perf_file *file, struct perf_header *header)
{
	struct stat status;
	if (fstat(file->fd, &status) < 0 || !S_ISREG(status.st_mode))
		return tracer_error_create(-ESPIPE, "only what `perf record -o -` writes can be "
						    "read from a pipe; give this file's name");
	file->size = (uint64_t)status.st_size;
	if (header->size < sizeof(*header))
		memset(header->features, 0, sizeof(header->features));
	if (has_feature(header, PERF_FEATURE_DIR_FORMAT))
		return tracer_error_create(-ENOTSUP, "it is part of a directory from `perf record "
						     "--threads`; record without that option");
	TRY(read_events(file, header));
	if (header->data.offset > file->size ||
	    lseek(file->fd, (off_t)header->data.offset, SEEK_SET) < 0)
		return tracer_error_create(-EBADMSG, "its header is cut short or damaged");
	file->stored.pos = file->stored.buf.size;
	file->offset = header->data.offset;
	file->unread = header->data.size ?: UNBOUNDED;
	struct tracer_error *err = header->data.size ? read_features(file, header) : NULL;
	if (err || !header->data.size)
		snprintf(file->damage, sizeof(file->damage), "%s",
			 err ? tracer_error_message(err) : "perf did not finish writing it");
	tracer_error_destroy(err);
	return NULL;
}

static bool starts_with(struct bytes start, const char *magic)
{
	return start.size >= PERF_MAGIC_SIZE && !memcmp(start.data, magic, PERF_MAGIC_SIZE);
}

bool perf_magic_matches(struct bytes start)
{
	return starts_with(start, PERF_MAGIC) || starts_with(start, "2ELIFREP") ||
	       starts_with(start, "PERFFILE");
}

static struct tracer_error *read_header(struct perf_file *file)
{
	struct perf_header header = { 0 };
	TRY(fill(file, sizeof(header)));
	struct bytes start = buf_bytes(&file->stored.buf);
	if (!perf_magic_matches(start))
		return tracer_error_create(-EBADMSG,
					   "not a perf.data file; `perf record` writes those");
	if (!starts_with(start, PERF_MAGIC))
		return tracer_error_create(-ENOTSUP, "it is from a big-endian machine or a perf "
						     "before 3.3; read it with perf");
	memcpy(&header, start.data, MIN(start.size, sizeof(header)));
	if (header.size == PERF_PIPE_HEADER_SIZE && start.size >= header.size) {
		consume(file, PERF_PIPE_HEADER_SIZE);
		return NULL;
	}
	if (start.size < sizeof(header))
		return tracer_error_create(-EBADMSG, "its header is cut short");
	return open_sections(file, &header);
}

struct tracer_error *perf_file_open(int fd, struct perf_file **ret)
{
	scoped(perf_file_close_pointee) struct perf_file *file = calloc(1, sizeof(*file));
	if (!file || !(file->zstd = ZSTD_createDStream()))
		return tracer_error_nomem();
	file->fd = fd;
	file->unread = UNBOUNDED;
	TRY(read_header(file));
	*ret = take_ptr(file);
	return NULL;
}

void perf_file_close(struct perf_file *file)
{
	if (!file)
		return;
	ZSTD_freeDStream(file->zstd);
	buf_deinit(&file->stored.buf);
	buf_deinit(&file->inflated.buf);
	perf_meta_deinit(&file->meta);
	free(file);
}

const struct perf_meta *perf_file_meta(const struct perf_file *file)
{
	return &file->meta;
}

const char *perf_file_damage(const struct perf_file *file)
{
	return file->damage[0] ? file->damage : NULL;
}

/* Nothing marks where a record starts, so none after a bad one can be found. */
static void give_up(struct perf_file *file, const char *what)
{
	set_damage(file, what);
	file->stored.pos = file->stored.buf.size;
	file->inflated.pos = file->inflated.buf.size;
	file->unread = file->payload = 0;
	file->inflating = false;
}

struct tracer_error *perf_file_payload(struct perf_file *file, size_t limit, struct bytes *ret)
{
	size_t size = MIN(limit, file->payload);
	TRY(fill(file, size));
	if (window_left(&file->stored) < size) {
		set_damage(file, "it is cut short");
		file->payload = size = window_left(&file->stored);
	}
	file->payload -= size;
	*ret = consume(file, size);
	return NULL;
}

/* All compressed records are one zstd stream, and a record may lie across two of them. */
static struct tracer_error *next_inflated(struct perf_file *file, struct perf_record *ret)
{
	for (;;) {
		struct perf_event_header header = window_header(&file->inflated);
		if (window_left(&file->inflated) >= MAX(header.size, sizeof(header))) {
			if (header.size < sizeof(header) || !header.type ||
			    header.type >= PERF_USER_ATTR) {
				give_up(file, "a compressed record is damaged");
				return NULL;
			}
			window_take(&file->inflated, sizeof(header));
			*ret = (struct perf_record){ header.type, header.misc,
						     window_take(&file->inflated,
								 header.size - sizeof(header)) };
			return NULL;
		}
		if (!file->inflating)
			return NULL;
		if (!window_make_room(&file->inflated))
			return tracer_error_nomem();
		struct buf *buf = &file->inflated.buf;
		ZSTD_outBuffer out = { buf->data, buf->capacity, buf->size };
		if (ZSTD_isError(ZSTD_decompressStream(file->zstd, &out, &file->deflated))) {
			give_up(file, "a compressed record is damaged");
			return NULL;
		}
		buf->size = out.pos;
		file->inflating = out.pos == out.size || file->deflated.pos < file->deflated.size;
	}
}

static struct tracer_error *next_stored(struct perf_file *file, struct perf_record *ret)
{
	for (struct bytes skipped; file->payload;)
		TRY(perf_file_payload(file, READ_SIZE, &skipped));
	TRY(fill(file, PERF_RECORD_HEADER_SIZE));
	struct perf_event_header header = window_header(&file->stored);
	TRY(fill(file, header.size));
	if (!window_left(&file->stored) && !window_left(&file->inflated))
		return NULL;
	if (window_left(&file->stored) < MAX(header.size, sizeof(header))) {
		give_up(file, "it is cut short");
	} else if (header.size < sizeof(header) || !header.type) {
		give_up(file, "a record is damaged");
	} else {
		consume(file, sizeof(header));
		*ret = (struct perf_record){ header.type, header.misc,
					     consume(file, header.size - sizeof(header)) };
	}
	return NULL;
}

static void start_inflating(struct perf_file *file, struct cursor *cur, uint64_t size)
{
	struct bytes deflated = cursor_take(cur, size);
	file->deflated = (ZSTD_inBuffer){ deflated.data, deflated.size, 0 };
	file->inflating = true;
	if (cur->failed)
		give_up(file, "a compressed record is damaged");
}

static struct tracer_error *add_piped_event(struct perf_file *file, struct cursor *cur)
{
	struct cursor peek = *cur;
	cursor_u32(&peek);
	struct bytes attr = cursor_take(cur, cursor_u32(&peek) ?: PERF_ATTR_SIZE_VER0);
	return perf_meta_add_event(&file->meta, attr, cursor_take(cur, cursor_left(cur)));
}

/* Takes in a record that is about the file itself; for any other, sets *passed. */
static struct tracer_error *absorb(struct perf_file *file, const struct perf_record *record,
				   bool *passed)
{
	struct cursor cur = cursor_of(record->body);
	switch (record->type) {
	case PERF_USER_ATTR:
		return add_piped_event(file, &cur);
	case PERF_USER_FEATURE: {
		uint64_t feature = cursor_u64(&cur);
		return perf_meta_add_feature(&file->meta, feature,
					     cursor_take(&cur, cursor_left(&cur)));
	}
	case PERF_USER_BUILD_ID:
		return perf_meta_add_build_id(&file->meta, record->misc, record->body);
	case PERF_USER_EVENT_UPDATE:
		perf_meta_update_event(&file->meta, record->body);
		return NULL;
	case PERF_USER_TRACING_DATA:
		file->payload = cursor_u32(&cur);
		return NULL;
	case PERF_USER_COMPRESSED:
		start_inflating(file, &cur, cursor_left(&cur));
		return NULL;
	case PERF_USER_COMPRESSED2:
		start_inflating(file, &cur, cursor_u64(&cur));
		return NULL;
	case PERF_USER_AUXTRACE:
		file->payload = cursor_u64(&cur);
		*passed = true;
		return NULL;
	default:
		*passed = true;
		return NULL;
	}
}

struct tracer_error *perf_file_next(struct perf_file *file, struct perf_record *ret)
{
	for (bool passed = false; !passed;) {
		*ret = (struct perf_record){ 0 };
		TRY(next_inflated(file, ret));
		if (!ret->type)
			TRY(next_stored(file, ret));
		TRY(absorb(file, ret, &passed));
	}
	return NULL;
}
