#include "page/page.h"

#include "base/map_owned.h"
#include "common/embed.h"
#include "common/outfile.h"
#include "print/cell.h"
#include "text/safe.h"

#define DATA_MARK "\"the data goes here\""
#define UTF8_MAX_SIZE 4
#define TITLE_COLUMNS 200

EMBED(page_template, "page.html");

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

uint64_t page_bin_start(const struct page *page, uint32_t bin, uint32_t bins)
{
	return page->from_ns +
	       (uint64_t)(((unsigned __int128)page->duration_ns * bin + bins - 1) / bins);
}

struct tracer_error *page_run_view(struct page *page, const char *name, const char *by,
				   const struct rows **ret)
{
	static const struct rows none;
	*ret = &none;
	const struct view *plain = view_find(name, NULL), *view = view_find(name, by);
	if (!plain || !(plain->kinds & page->totals->kinds) || (by && view == plain))
		return NULL;
	/* Each run is a pass over the trace, so none is made twice. */
	const struct rows *known = summary_rows_of(page->summary, view->run);
	*ret = known ?: map_get(&page->view_rows, (uintptr_t)view);
	if (*ret)
		return NULL;
	struct rows *rows = map_get_zeroed(&page->view_rows, (uintptr_t)view, sizeof(*rows));
	if (!rows)
		return tracer_error_nomem();
	*ret = rows;
	rows->limit = PAGE_TABLE_ROWS;
	if (!view->of_totals)
		return view_run(view, page->input, rows);
	view->of_totals(page->reader, page->totals, rows);
	return rows_error(rows);
}

static struct tracer_error *page_put_heap(struct page *page)
{
	const struct rows *rows;
	TRY(page_run_view(page, "heap", "time", &rows));
	json_put_open(&page->data, "heap", "[");
	for (size_t row = 0; row < rows->count; row++) {
		json_put_open(&page->data, NULL, "[");
		json_put_number(&page->data, NULL,
				MAX(rows_get(rows, row, "time_ns").number, page->from_ns) -
					page->from_ns);
		json_put_number(&page->data, NULL, rows_get(rows, row, "live_bytes").number);
		text_put(&page->data, "]");
	}
	text_put(&page->data, "]");
	return NULL;
}

static struct tracer_error *page_fill(struct page *page, const struct summary *summary)
{
	page->summary = summary;
	page->totals = &summary->totals;
	page->from_ns = reader_from_ns(page->reader);
	page->duration_ns = MAX(summary->totals.duration_ns, 1);

	text_put(&page->data, "{");
	page_put_text(page, "title", bytes_of_string(basename(page->input->name)), TITLE_COLUMNS);
	json_put_number(&page->data, "offset",
			page->from_ns - tracer_reader_start_ns(page->reader));
	json_put_number(&page->data, "duration", page->duration_ns);
	page_put_summary(page, summary);
	TRY(page_put_flames(page));
	TRY(page_put_timeline(page));
	TRY(page_put_heap(page));
	TRY(page_put_memory(page));
	TRY(page_put_tables(page));
	json_put_health(&page->data, page->input);
	text_put(&page->data, "}");
	return NULL;
}

static void page_deinit(struct page *page)
{
	buf_deinit(&page->data);
	map_for_each(&page->view_rows, entry)
		rows_deinit(entry->pointer);
	map_free_all(&page->view_rows);
}

struct tracer_error *page_write(struct input *input, const char *path)
{
	scoped_outfile(out);
	scoped(page_deinit) struct page page = { input, input->reader };
	scoped_summary summary = { PAGE_TABLE_ROWS };
	TRY(outfile_open(&out, path));
	TRY(summary_read(input, &summary));
	const char *mark = strstr(page_template, DATA_MARK);
	buf_put(&page.data, page_template, (size_t)(mark - page_template));
	TRY(page_fill(&page, &summary));
	text_put(&page.data, mark + strlen(DATA_MARK));
	TRY(print_flush(&page.data, out.stream));
	return outfile_commit(&out);
}
