/* The page's summary and tables: the same rows as in text, each cell with a value to sort by. */
#include "page/page.h"
#include "print/cell.h"
#include "print/table.h"
#include "text/safe.h"

#define TABLE_BUDGET (160 * KIB)
#define CELL_COLUMNS 300
#define NOTE_COLUMNS 500
#define FINDING_COLUMNS 2000

static bool column_is_shown(const struct rows *rows, size_t index, const char *const *keys)
{
	if (!table_shows_column(&rows->columns[index], keys))
		return false;
	for (size_t row = 0; row < rows->count; row++)
		if (!rows_at(rows, row)[index].null)
			return true;
	return false;
}

static void cell_put(struct page *page, enum cell_type type, struct cell cell)
{
	scoped(buf_deinit) struct buf text = { 0 };
	cell_put_text(&text, page->reader, type, cell, CELL_COLUMNS);
	json_put_open(&page->data, NULL, "[");
	page_put_text(page, NULL, buf_bytes(&text), CELL_COLUMNS);
	if (cell_type_is_stack(type) && !cell.null) {
		text_put(&page->data, ",null");
		json_put_number(&page->data, NULL, page_stack(page, (uint32_t)cell.number));
	} else if (!cell_type_is_text(type) && type != CELL_ROWS && !cell.null) {
		json_put_cell(&page->data, NULL, NULL,
			      type == CELL_ADDRESS || type == CELL_FLAG ? CELL_COUNT : type, cell);
	}
	text_put(&page->data, "]");
}

static void notes_put(struct page *page, const char *key, const struct rows *rows)
{
	json_put_open(&page->data, key, "[");
	vec_for_each(&rows->notes, note)
		page_put_text(page, NULL, bytes_of_string(*note), NOTE_COLUMNS);
	text_put(&page->data, "]");
}

void page_put_table(struct page *page, const char *title, const struct rows *rows, size_t limit,
		    const char *const *keys)
{
	struct buf *out = &page->data;
	scoped_vec VEC(size_t) shown = { 0 };
	json_put_open(out, NULL, "{");
	json_put_string(out, "title", title);
	json_put_number(out, "count", rows_total(rows));
	notes_put(page, "notes", rows);
	json_put_open(out, "columns", "[");
	for (size_t i = 0; i < rows->column_count; i++) {
		if (!column_is_shown(rows, i, keys))
			continue;
		out->failed |= !vec_push(&shown, i);
		json_put_string(out, NULL, rows->columns[i].title);
	}
	text_put(out, "]");
	json_put_open(out, "rows", "[");
	size_t end = out->size + TABLE_BUDGET;
	size_t row = 0;
	for (; row < MIN(rows->count, limit) && out->size < end; row++) {
		json_put_open(out, NULL, "[");
		vec_for_each(&shown, index)
			cell_put(page, rows->columns[*index].type, rows_at(rows, row)[*index]);
		text_put(out, "]");
	}
	text_put(out, "]");
	json_put_open(out, "pids", "[");
	for (size_t i = 0; i < row && rows_column(rows, "pid") >= 0; i++)
		json_put_number(out, NULL, rows_get(rows, i, "pid").number);
	text_put(out, "]}");
}

static void findings_put(struct page *page, const struct rows *rows)
{
	static const char *const texts[] = { "kind", "text", "evidence" };
	struct buf *out = &page->data;
	json_put_open(out, "findings", "[");
	for (size_t row = 0; row < rows->count; row++) {
		json_put_open(out, NULL, "{");
		for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
			page_put_text(page, texts[i],
				      bytes_of_string(rows_get(rows, row, texts[i]).text),
				      FINDING_COLUMNS);
		json_put_number(out, "pid", rows_get(rows, row, "pid").number);
		json_put_number(out, "tid", rows_get(rows, row, "tid").number);
		json_put_number(out, "from",
				page_time(page, rows_get(rows, row, "start_ns").number));
		json_put_number(out, "to", page_time(page, rows_get(rows, row, "end_ns").number));
		text_put(out, "}");
	}
	text_put(out, "]");
}

void page_put_summary(struct page *page, const struct summary *summary)
{
	findings_put(page, &summary->findings);
	notes_put(page, "story", &summary->story);
	json_put_open(&page->data, "summary", "[");
	vec_for_each(&summary->parts, part)
		page_put_table(page, part->section->title, &part->rows, part->section->limit,
			       part->section->keys);
	text_put(&page->data, "]");
}

static bool is_evidence(const struct rows *findings, const char *words)
{
	for (size_t row = 0; row < findings->count; row++)
		if (strstr(rows_get(findings, row, "evidence").text, words))
			return true;
	return false;
}

struct tracer_error *page_put_tables(struct page *page)
{
	json_put_open(&page->data, "tables", "[");
	registry_for_each(views, view) {
		const struct rows *rows;
		char title[64];
		snprintf(title, sizeof(title), "%s%s%s", view->name, view->by ? " --by " : "",
			 view->by ?: "");
		/* Each takes a pass, so other groupings come only if a finding points to them. */
		if (view->argument || (view->by && !is_evidence(&page->summary->findings, title)))
			continue;
		TRY(page_run_view(page, view->name, view->by, &rows));
		if (rows->count)
			page_put_table(page, title, rows, PAGE_TABLE_ROWS, NULL);
	}
	text_put(&page->data, "]");
	return NULL;
}
