#include "writer/services/call_plan.h"

#include "probes/saved_selection.h"
#include "symbols/inspection.h"
#include "wire/call_cookie.h"
#include "writer/services/call_images.h"

/* The kernel puts probes in one by one. A call that is seen to begin must be seen to end. */
static int site_compare_entries_last(const void *left, const void *right)
{
	const struct probe_site *a = left, *b = right;
	return COMPARE(a->cookie & SITE_ENTRY, b->cookie & SITE_ENTRY)
		       ?: COMPARE(a->offset, b->offset);
}

static struct tracer_error *sites_put(struct buf *answer, const struct call_sites *sites,
				      struct image *image)
{
	scoped_vec probe_plan plan = { 0 };
	map_for_each(&sites->cookies, entry) {
		struct probe_site site = { .cookie = entry->value };
		struct code_range function;
		if (image_code_find(image, entry->key, &function) &&
		    elf_file_offset(image_binary(image), function.start, &site.function_offset))
			site.function_size = function.code.size;
		if (elf_file_offset(image_binary(image), entry->key, &site.offset) &&
		    !vec_push(&plan, site))
			return tracer_error_nomem();
	}
	vec_sort(&plan, site_compare_entries_last);
	planner_sites_put(answer, &plan);
	return NULL;
}

/* The far side. It has no answer for what is no ELF file. */
static struct tracer_error *file_read(void *writer, const struct message *files,
				      struct cursor *question, struct buf *answer)
{
	const char *path = sized_text_read(question) ?: "";
	scoped(call_selector_deinit) struct call_selector selector = { 0 };
	TRY(call_brief_read(question, &selector));
	struct request_finder finder;
	scoped(image_close_pointee) struct image *image =
		call_image_open(&finder, writer_recording(writer), files, path);
	if (!image)
		return NULL;
	scoped(call_sites_deinit) struct call_sites sites = { 0 };
	TRY(call_selector_plan(&selector, image, path, &sites));
	buf_put_varint(answer, finder.refused_debug_file);
	buf_put_varint(answer, sites.entry_only);
	saved_selection_put(answer, &selector);
	return sites_put(answer, &sites, image);
}

struct tracer_error *call_planner_init(struct call_planner *planner, struct writer *writer)
{
	planner->writer = writer;
	return planner_init(&planner->planner, file_read, writer);
}

void call_planner_deinit(struct call_planner *planner)
{
	planner_deinit(&planner->planner);
	call_selector_deinit(&planner->selector);
}

static struct tracer_error *file_ask(struct call_planner *planner, int fd, const char *path,
				     struct cursor *ret)
{
	const struct message *request = &writer_recording(planner->writer)->request;
	scoped_message files = { 0 };
	TRY(message_init(&files, "plan", NULL));
	TRY(message_add_fd(&files, "file", fd));
	for (size_t i = 0; message_fd(request, "call_symbols", i) >= 0; i++)
		TRY(message_add_fd(&files, "call_symbols", message_fd(request, "call_symbols", i)));

	scoped(buf_deinit) struct buf question = { 0 };
	sized_text_put(&question, path);
	call_brief_put(&question, &planner->selector);
	return planner_ask(&planner->planner, &files, &question, ret);
}

static void caveats_tell(struct writer *writer, struct cursor *answer, const char *path)
{
	if (cursor_varint(answer))
		writer_warn(
			writer,
			"--call ignores the debug file of %s: it must be on the same file system, "
			"and writable only by that file's owner or root",
			path);
	unsigned entry_only = (unsigned)cursor_varint(answer);
	if (entry_only)
		writer_warn(writer,
			    "%u functions of %s are counted but not timed: their code cannot be "
			    "told from data with certainty",
			    entry_only, path);
}

struct tracer_error *call_planner_plan(struct call_planner *planner, int fd, const char *path,
				       probe_plan *plan)
{
	if (!call_selector_wants(&planner->selector, path))
		return NULL;
	struct cursor answer = { 0 };
	TRY(file_ask(planner, fd, path, &answer));
	if (!cursor_left(&answer))
		return NULL;
	caveats_tell(planner->writer, &answer, path);
	TRY(saved_selection_read(&answer, path, &planner->selector));
	TRY(planner_sites_read(&answer, plan));
	/* A hit's function becomes an index. */
	vec_for_each(plan, site) {
		uint32_t function = COOKIE_FUNCTION(site->cookie);
		if (function > planner->selector.functions.count ||
		    (!function && site->cookie & SITE_ENTRY))
			return planner_failure();
	}
	return NULL;
}
