#include "page/series.h"

#include "text/safe.h"

/* A row takes 8 to 17 bytes of the page, which has six series and should stay under 20 MB. */
#define ROW_LIMIT 200000
#define FINEST_STEP_COUNT 65536

void page_series_deinit(struct page_series *series)
{
	intern_deinit(&series->keys);
	vec_deinit(&series->rows);
}

static void row_merge(struct series_row *row, const struct series_row *other)
{
	uint64_t start = MIN(row->end - row->length, other->end - other->length);
	row->end = MAX(row->end, other->end);
	row->length = row->end - start;
	row->count += other->count;
	row->total_ns += other->total_ns;
	row->max_ns = MAX(row->max_ns, other->max_ns);
	row->weight += other->weight;
}

static struct tracer_error *rows_merge(struct page_series *series)
{
	scoped(intern_deinit) struct intern groups = { 0 };
	scoped_vec VEC(size_t) places = { 0 }; /* By group: the index of its row. */
	size_t kept = 0;
	vec_for_each(&series->rows, row) {
		uint64_t step = row->end >> series->step_bits;
		if (row->length <= row->end - (step << series->step_bits)) {
			uint64_t group[] = { step, (uint64_t)row->thread << 32 | row->key };
			uint32_t id = intern_add(&groups, group, sizeof(group));
			if (id && id <= places.count) {
				row_merge(&series->rows.items[places.items[id - 1]], row);
				continue;
			}
			if (!id || !vec_push(&places, kept))
				return tracer_error_nomem();
		}
		series->rows.items[kept++] = *row;
	}
	series->rows.count = kept;
	return NULL;
}

/* Makes the steps longer until a quarter of the rows are free. */
static struct tracer_error *series_make_room(struct page_series *series)
{
	const struct page *page = series->page;
	uint64_t last = page_time(page, page->from_ns + page->duration_ns);
	while (!series->step_bits || page->duration_ns >> series->step_bits > FINEST_STEP_COUNT)
		series->step_bits++;
	for (;; series->step_bits++) {
		TRY(rows_merge(series));
		if (series->rows.count <= ROW_LIMIT * 3 / 4)
			return NULL;
		if (last >> series->step_bits <= 1)
			break;
	}
	/* There are that many threads and keys, and to drop any would make the sums wrong. */
	series->row_limit = 2 * series->rows.count;
	return NULL;
}

static struct tracer_error *row_add(struct page_series *series, uint32_t pid, uint32_t tid,
				    const struct series_key *key, struct series_row row)
{
	if (series->rows.count >= MAX(series->row_limit, ROW_LIMIT))
		TRY(series_make_room(series));
	row.thread = page_thread(series->page, pid, tid);
	row.key = intern_add(&series->keys, key, sizeof(*key));
	return row.thread && row.key && vec_push(&series->rows, row) ? NULL : tracer_error_nomem();
}

struct tracer_error *page_series_add(struct page_series *series, const struct series_event *event)
{
	struct series_row row = {
		.end = page_time(series->page, event->end_ns),
		.length = event->duration_ns,
		.count = 1,
		.total_ns = event->duration_ns,
		.max_ns = event->duration_ns,
		.weight = event->weight,
	};
	return row_add(series, event->pid, event->tid, &event->key, row);
}

struct tracer_error *page_series_add_sums(struct page_series *series,
					  const struct series_sums *sums)
{
	struct series_row row = {
		.end = page_time(series->page, sums->time_ns),
		.count = sums->count,
		.total_ns = sums->total_ns,
		.max_ns = sums->max_ns,
	};
	return row_add(series, sums->pid, sums->tid, &sums->key, row);
}

static int row_compare(const void *left, const void *right)
{
	const struct series_row *a = left, *b = right;
	if (a->thread != b->thread)
		return a->thread < b->thread ? -1 : 1;
	return (a->end > b->end) - (a->end < b->end);
}

/* If so, its total and its maximum are its length, and are left out. */
static bool row_is_one_event(const struct series_row *row)
{
	return row->count == 1 && row->total_ns == row->length;
}

/* Column by column, and as differences, so that most of it is runs of zeros that deflate well. */
static void rows_encode(const struct page_series *series, struct buf *out)
{
	const struct series_row *previous = NULL;
	vec_for_each(&series->rows, row) {
		bool follows = previous && previous->thread == row->thread;
		buf_put_varint(out, row->end - (follows ? previous->end : 0));
		previous = row;
	}
#define COLUMN_ENCODE(value)             \
	vec_for_each(&series->rows, row) \
	buf_put_varint(out, value)
	COLUMN_ENCODE(row->thread - 1);
	COLUMN_ENCODE(row->key - 1);
	COLUMN_ENCODE(row->length);
	COLUMN_ENCODE(row->count);
	COLUMN_ENCODE(row_is_one_event(row) ? 0 : row->total_ns);
	COLUMN_ENCODE(row_is_one_event(row) ? 0 : row->max_ns);
	COLUMN_ENCODE(row->weight);
#undef COLUMN_ENCODE
}

struct tracer_error *page_series_put(struct page_series *series, const char *name)
{
	if (series->step_bits)
		TRY(rows_merge(series));
	vec_sort(&series->rows, row_compare);
	scoped(buf_deinit) struct buf rows = { 0 };
	scoped(buf_deinit) struct buf keys = { 0 };
	rows_encode(series, &rows);
	for (uint32_t id = 1; id <= intern_count(&series->keys); id++) {
		const struct series_key *key = (const void *)intern_get(&series->keys, id).data;
		for (size_t i = 0; i < ARRAY_SIZE(key->words); i++)
			buf_put_varint(&keys, key->words[i]);
	}
	struct page *page = series->page;
	json_put_open(&page->data, name, "{");
	json_put_number(&page->data, "step", 1ULL << series->step_bits);
	page_put_packed(page, "keys", &keys);
	page_put_packed(page, "rows", &rows);
	text_put(&page->data, "}");
	return NULL;
}
