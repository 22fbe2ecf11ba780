#include "page/page.h"

#include <limits.h>

#include "base/map_owned.h"
#include "common/embed.h"
#include "common/outfile.h"
#include "print/cell.h"
#include "text/safe.h"
#include "views/findings.h"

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
		json_put_number(
			&page->data, NULL,
			page_time(page, MAX(rows_get(rows, row, "time_ns").number, page->from_ns)));
		json_put_number(&page->data, NULL, rows_get(rows, row, "live_bytes").number);
		text_put(&page->data, "]");
	}
	text_put(&page->data, "]");
	return NULL;
}

/* The options that the page was made with, each as it is typed, for the commands that it shows. */
static void filters_put(struct page *page)
{
	const char *key;
	json_t *value;
	json_put_open(&page->data, "filters", "{");
	json_object_foreach((json_t *)page->input->options, key, value) {
		scoped_json *option = json_pack("{sO}", key, value);
		scoped(buf_deinit) struct buf words = { 0 };
		if (!strcmp(key, "native")) {
			text_put(&words, " --native");
		} else if (!strcmp(key, "request")) {
			text_put(&words, " --request ");
			text_put_shell_word(&words, json_string_value(value));
		} else {
			selection_put(&words, option);
		}
		page->data.failed |= !option || words.failed;
		if (words.size)
			page_put_text(page, key, buf_bytes(&words), PATH_MAX);
	}
	text_put(&page->data, "}");
}

static struct tracer_error *pictures_put(void *arg)
{
	struct page *page = arg;
	TRY(page_put_flames(page));
	TRY(page_put_timeline(page));
	TRY(page_put_requests(page));
	TRY(page_put_heap(page));
	return page_put_memory(page);
}

static struct tracer_error *page_fill(struct page *page, const struct summary *summary)
{
	page->summary = summary;
	page->totals = &summary->totals;
	page->from_ns = reader_from_ns(page->reader);
	page->duration_ns = MAX(summary->totals.duration_ns, 1);

	json_put_number(&page->data, "from", page_time(page, page->from_ns));
	json_put_number(&page->data, "to", page_time(page, page->from_ns + page->duration_ns));
	filters_put(page);
	page_put_summary(page, summary);
	TRY(page_run_views_beside(page, pictures_put));
	TRY(page_put_tables(page));
	TRY(page_put_threads(page));
	json_put_health(&page->data, page->input);
	return NULL;
}

void page_deinit(struct page *page)
{
	buf_deinit(&page->data);
	call_tree_deinit(&page->tree);
	intern_deinit(&page->texts);
	map_deinit(&page->threads);
	map_for_each(&page->view_rows, entry)
		rows_deinit(entry->pointer);
	map_free_all(&page->view_rows);
}

void page_begin(struct page *page, const char *title)
{
	const char *mark = strstr(page_template, DATA_MARK);
	buf_put(&page->data, page_template, (size_t)(mark - page_template));
	text_put(&page->data, "{");
	page_put_text(page, "title", bytes_of_string(title), TITLE_COLUMNS);
}

struct tracer_error *page_finish(struct page *page, FILE *out)
{
	TRY(page_put_names(page));
	text_put(&page->data, "}");
	text_put(&page->data, strstr(page_template, DATA_MARK) + strlen(DATA_MARK));
	return print_flush(&page->data, out);
}

struct tracer_error *page_write(struct input *input, const char *path)
{
	scoped_outfile(out);
	scoped_page page = { input, input->reader, { LABEL_LINE } };
	scoped_summary summary = { PAGE_TABLE_ROWS };
	TRY(outfile_open(&out, path));
	TRY(summary_read(input, &summary));
	page_begin(&page, basename(input->name));
	TRY(page_fill(&page, &summary));
	TRY(page_finish(&page, out.stream));
	return outfile_commit(&out);
}
