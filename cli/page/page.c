#include "page/page.h"

#include "base/map_owned.h"
#include "common/embed.h"
#include "common/outfile.h"
#include "print/cell.h"
#include "text/safe.h"

#define DATA_MARK "\"the data goes here\""
#define TITLE_COLUMNS 200

EMBED(page_template, "page.html");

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
