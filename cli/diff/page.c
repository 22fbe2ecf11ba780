#include "diff/page.h"

#include "common/outfile.h"
#include "page/page.h"
#include "text/safe.h"
#include "text/units.h"

#define LINE_COLUMNS 500

static const char *const side_names[] = { "Before", "After" };

static void sides_put(struct page *page, struct diff *diff)
{
	scoped(buf_deinit) struct buf line = { 0 };
	json_put_open(&page->data, "story", "[");
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		line.size = 0;
		buf_printf(&line, "%s: %s, %s", side_names[side], diff->inputs[side].name,
			   human_duration(rounded(diff->seconds[side] * SEC)).text);
		page_put_text(page, NULL, buf_bytes(&line), LINE_COLUMNS);
	}
	text_put(&page->data, "]");
	json_put_open(&page->data, "sides", "[");
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		json_put_open(&page->data, NULL, "{");
		json_put_string(&page->data, "name", side_names[side]);
		json_put_health(&page->data, &diff->inputs[side]);
		text_put(&page->data, "}");
	}
	text_put(&page->data, "]");
}

struct tracer_error *
diff_page_write(struct diff *diff, const struct rows sections[DIFF_SECTION_COUNT], const char *path)
{
	scoped_outfile(out);
	scoped_page page = { 0 };
	TRY(outfile_open(&out, path));
	page_begin(&page, "what changed");
	sides_put(&page, diff);
	TRY(diff_flame_put(diff, &page));
	json_put_open(&page.data, "tables", "[");
	for (size_t i = 0; i < DIFF_SECTION_COUNT; i++) {
		struct rows real = sections[i];
		real.count = real.dropped = 0;
		while (real.count < sections[i].count &&
		       rows_get(&sections[i], real.count, "significant").number)
			real.count++;
		if (real.notes.count)
			page_put_table(&page, diff_section_names[i], &real, PAGE_TABLE_ROWS, NULL);
	}
	text_put(&page.data, "]");
	TRY(page_finish(&page, out.stream));
	return outfile_commit(&out);
}
