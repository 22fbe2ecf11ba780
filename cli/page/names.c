/* The tables that the rest of the page refers to: stacks, lines, functions and texts. */
#include "page/page.h"
#include "text/safe.h"

#define TEXT_COLUMNS 4096

uint32_t page_text(struct page *page, const char *text)
{
	if (!text || !*text)
		return 0;
	uint32_t id = intern_add(&page->texts, text, strlen(text));
	page->data.failed |= !id;
	return id;
}

uint32_t page_stack(struct page *page, uint32_t stack)
{
	uint32_t node = CALL_TREE_ROOT;
	struct tracer_error *err =
		stack ? call_tree_node(&page->tree, page->reader, stack, &node) : NULL;
	page->data.failed |= err != NULL;
	tracer_error_destroy(err);
	return node;
}

static void function_encode(struct page *page, uint32_t id, struct buf *out)
{
	const struct label *label = call_tree_label(&page->tree, id);
	scoped(buf_deinit) struct buf title = { 0 };
	const char *runtime = label->flags & FRAME_KERNEL
				      ? "kernel"
				      : runtime_name(frame_flags_runtime(label->flags));
	buf_put_varint(out, page_text(page, call_tree_title(&page->tree, id, &title)));
	buf_put_varint(out, page_text(page, call_tree_string(&page->tree, label->object_name)));
	buf_put_varint(out, page_text(page, runtime));
}

static struct tracer_error *lines_put(struct page *page)
{
	scoped(intern_deinit) struct intern ids = { 0 };
	scoped(buf_deinit) struct buf functions = { 0 };
	scoped(buf_deinit) struct buf lines = { 0 };
	for (uint32_t id = 1; id <= intern_count(&page->tree.labels); id++) {
		const struct label *label = call_tree_label(&page->tree, id);
		struct label function = *label;
		function.file = function.line = 0;
		uint32_t known = intern_count(&ids);
		uint32_t function_id = intern_add(&ids, &function, sizeof(function));
		if (!function_id)
			return tracer_error_nomem();
		if (function_id > known)
			function_encode(page, id, &functions);
		buf_put_varint(&lines, function_id);
		buf_put_varint(&lines, page_text(page, call_tree_string(&page->tree, label->file)));
		buf_put_varint(&lines, label->line);
	}
	page_put_packed(page, "functions", &functions);
	page_put_packed(page, "lines", &lines);
	return NULL;
}

static void nodes_put(struct page *page)
{
	scoped(buf_deinit) struct buf nodes = { 0 };
	for (size_t id = 1; id < page->tree.nodes.count; id++) {
		buf_put_varint(&nodes, id - page->tree.nodes.items[id].parent);
		buf_put_varint(&nodes, page->tree.nodes.items[id].label);
	}
	page_put_packed(page, "nodes", &nodes);
}

/* One a line: made safe, a text has no line break. */
static void texts_put(struct page *page)
{
	scoped(buf_deinit) struct buf texts = { 0 };
	for (uint32_t id = 1; id <= intern_count(&page->texts); id++) {
		text_put(&texts, "\n");
		text_put_fitted(&texts, intern_get(&page->texts, id), TEXT_COLUMNS);
	}
	page_put_packed(page, "texts", &texts);
}

struct tracer_error *page_put_names(struct page *page)
{
	TRY(lines_put(page));
	nodes_put(page);
	texts_put(page);
	return NULL;
}
