/* What the parts of the page share. */
#include <zlib.h>

#include "base/map_owned.h"
#include "page/page.h"
#include "text/safe.h"

#define UTF8_MAX_SIZE 4
#define DEFLATE_LEVEL 3

void page_put_text(struct page *page, const char *key, struct bytes text, size_t columns)
{
	scoped(buf_deinit) struct buf shown = { 0 };
	/* Combining characters have no width, so columns alone would not bound the size. */
	text.size = MIN(text.size, (columns + 1) * UTF8_MAX_SIZE);
	text_put_fitted(&shown, text, columns);
	json_put_key(&page->data, key);
	text_put_json(&page->data, buf_bytes(&shown));
}

uint32_t page_bin(const struct page *page, uint64_t time, uint32_t bins)
{
	unsigned __int128 elapsed = time - MIN(time, page->from_ns);
	return (uint32_t)MIN(elapsed * bins / page->duration_ns, bins - 1);
}

uint64_t page_time(const struct page *page, uint64_t time)
{
	return time - MIN(time, tracer_reader_start_ns(page->reader));
}

/* Without padding, which browsers do not need. */
static void base64_put(struct buf *out, const unsigned char *data, size_t size)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	for (size_t bit = 0; bit < size * 8; bit += 6) {
		size_t at = bit / 8;
		unsigned pair = (unsigned)data[at] << 8 | (at + 1 < size ? data[at + 1] : 0);
		buf_put(out, &digits[pair >> (10 - bit % 8) & 63], 1);
	}
}

void page_put_packed(struct page *page, const char *key, const struct buf *bytes)
{
	uLongf size = compressBound(bytes->size);
	scoped_free unsigned char *deflated = malloc(size);
	if (bytes->failed || !deflated ||
	    compress2(deflated, &size, bytes->data, bytes->size, DEFLATE_LEVEL) != Z_OK) {
		page->data.failed = true;
		return;
	}
	json_put_open(&page->data, key, "\"");
	base64_put(&page->data, deflated, size);
	text_put(&page->data, "\"");
}

/* Its rows if it has been run. Each run is a pass, so none is made twice. */
static const struct rows *rows_known(const struct page *page, const struct view *view)
{
	return summary_rows_of(page->summary, view->run)
		       ?: map_get(&page->view_rows, (uintptr_t)view);
}

static struct rows *rows_create(struct page *page, const struct view *view)
{
	struct rows *rows = map_get_zeroed(&page->view_rows, (uintptr_t)view, sizeof(*rows));
	if (rows)
		rows->limit = PAGE_TABLE_ROWS;
	return rows;
}

struct tracer_error *page_run_view(struct page *page, const char *name, const char *by,
				   const struct rows **ret)
{
	static const struct rows none;
	*ret = &none;
	const struct view *plain = view_find(name, NULL), *view = view_find(name, by);
	if (!plain || !(plain->kinds & page->totals->kinds) || (by && view == plain))
		return NULL;
	if ((*ret = rows_known(page, view)))
		return NULL;
	struct rows *rows = rows_create(page, view);
	if (!rows)
		return tracer_error_nomem();
	*ret = rows;
	if (!view->of_totals)
		return view_run(view, page->input, rows);
	view->of_totals(page->reader, page->totals, rows);
	return rows_error(rows);
}

struct early_rows {
	const struct view *view;
	struct rows rows;
};

typedef VEC(struct early_rows) early_rows_list;

static void early_rows_deinit(early_rows_list *list)
{
	vec_for_each(list, early)
		rows_deinit(&early->rows);
	vec_deinit(list);
}

struct tracer_error *page_run_views_beside(struct page *page, own_work_fn *own_work)
{
	/* They join the page's only at the end, where own_work cannot meet them half made. */
	scoped(early_rows_deinit) early_rows_list list = { 0 };
	registry_for_each(views, view)
		if (!view->by && !view->argument && !view->of_totals &&
		    view->kinds & page->totals->kinds && !rows_known(page, view) &&
		    !vec_push(&list, (struct early_rows){ view, { .limit = PAGE_TABLE_ROWS } }))
			return tracer_error_nomem();
	scoped_vec pass_list passes = { 0 };
	vec_for_each(&list, early)
		if (!vec_push(&passes, (struct pass){ early->view->run, &early->rows }))
			return tracer_error_nomem();
	TRY(passes_run(page->input, &passes, own_work, page));
	vec_for_each(&list, early) {
		if (rows_known(page, early->view))
			continue;
		struct rows *rows = rows_create(page, early->view);
		if (!rows)
			return tracer_error_nomem();
		*rows = early->rows;
		early->rows = (struct rows){ 0 };
	}
	return NULL;
}
