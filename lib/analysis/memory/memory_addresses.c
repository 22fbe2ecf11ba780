/* The memory analyses that group by address: pages, cache lines and the working set. */
#include "analysis/memory/memory.h"

#define LINE_SIZE 64
#define WRITER_LIMIT 8

/* The key of a page or a line. */
struct unit_key {
	uint64_t addr, process;
};

struct writer_bytes {
	uint32_t tid;
	uint64_t mask;
};

struct unit {
	uint32_t pid;
	uint64_t reads, writes;
	const char *data, *other_data;
	uint64_t phys, page_size; /* The latest known. */
	uint64_t contended;
	VEC(struct writer_bytes) writers;
	size_t part; /* Of the range, from 1: the last in which it was touched. */
};

struct units {
	struct intern keys;
	VEC(struct unit) all;
	uint64_t page_size;
};

static void units_deinit(struct units *units)
{
	vec_for_each(&units->all, unit)
		vec_deinit(&unit->writers);
	vec_deinit(&units->all);
	intern_deinit(&units->keys);
}

static struct unit *unit_count(struct units *units, const struct memory_access *access,
			       uint64_t size)
{
	struct unit_key key = { access->addr & -size, access->task->process->index };
	uint32_t id = intern_add(&units->keys, &key, sizeof(key));
	if (!id || !vec_ensure(&units->all, id))
		return NULL;
	struct unit *unit = &units->all.items[id - 1];
	unit->pid = access->task->pid;
	*(access->write ? &unit->writes : &unit->reads) += access->count;
	if (!unit->data)
		unit->data = access->data;
	else if (access->data != unit->data)
		unit->other_data = access->data;
	if (access->phys)
		unit->phys = access->phys & -size;
	unit->page_size = access->page_size ?: unit->page_size;
	return unit;
}

static struct cell unit_address(const struct units *units, const struct unit *unit)
{
	struct bytes key = intern_get(&units->keys, (uint32_t)(unit - units->all.items) + 1);
	return cell_number(((const struct unit_key *)key.data)->addr);
}

static struct cell unit_data(const struct unit *unit, struct buf *text)
{
	text->size = 0;
	buf_printf(text, "%s%s%s", unit->data, unit->other_data ? ", " : "",
		   unit->other_data ?: "");
	return cell_text(text->failed ? unit->data : (const char *)text->data);
}

static struct tracer_error *page_add(void *arg, const struct memory_access *access)
{
	return unit_count(arg, access, ((struct units *)arg)->page_size) ? NULL
									 : tracer_error_nomem();
}

struct tracer_error *memory_by_page(struct tracer_reader *reader, struct rows *rows)
{
	static const struct column columns[] = {
		{ "accesses", NULL, CELL_COUNT },
		{ "reads", "Reads", CELL_COUNT },
		{ "writes", "Writes", CELL_COUNT },
		{ "pid", "PID", CELL_ID },
		{ "page", "Page", CELL_ADDRESS },
		{ "phys", "Physical", CELL_ADDRESS },
		{ "page_size", "Page size", CELL_BYTES },
		{ "data", "Data", CELL_FUNCTION },
		{ 0 },
	};
	scoped(units_deinit) struct units pages = { .page_size = reader_page_size(reader) };
	scoped(buf_deinit) struct buf text = { 0 };
	scoped_memory_walk walk = { .on_access = page_add, .arg = &pages };
	TRY(memory_walk_run(&walk, reader));
	rows_init(rows, columns);
	vec_for_each(&pages.all, page)
		rows_add(rows, cell_number(page->reads + page->writes), cell_number(page->reads),
			 cell_number(page->writes), cell_number(page->pid),
			 unit_address(&pages, page), cell_number_if(page->phys, page->phys),
			 cell_number_if(page->page_size, page->page_size), unit_data(page, &text));
	rows_sort(rows, "page");
	rows_sort(rows, "accesses");
	memory_explain(&walk, rows);
	return rows_error(rows);
}

static struct tracer_error *line_add(void *arg, const struct memory_access *access)
{
	struct unit *line = unit_count(arg, access, LINE_SIZE);
	if (!line)
		return tracer_error_nomem();
	line->contended += access->contended;
	if (!access->write)
		return NULL;
	uint64_t bytes = access->size >= LINE_SIZE ? UINT64_MAX : (1ULL << (access->size ?: 1)) - 1;
	struct writer_bytes writer = { access->task->tid, bytes << access->addr % LINE_SIZE };
	vec_for_each(&line->writers, known) {
		if (known->tid == writer.tid) {
			known->mask |= writer.mask;
			return NULL;
		}
	}
	return line->writers.count == WRITER_LIMIT || vec_push(&line->writers, writer)
		       ? NULL
		       : tracer_error_nomem();
}

/* It is false if two threads write the line and share none of the bytes that they write. */
static const char *line_sharing(struct unit *line)
{
	vec_for_each(&line->writers, a)
		for (struct writer_bytes *b = line->writers.items; b < a; b++)
			if (!(a->mask & b->mask))
				return "false";
	return line->writers.count > 1 ? "true" : NULL;
}

struct tracer_error *memory_by_cacheline(struct tracer_reader *reader, struct rows *rows)
{
	static const struct column columns[] = {
		{ "accesses", NULL, CELL_COUNT },
		{ "reads", "Reads", CELL_COUNT },
		{ "writes", "Writes", CELL_COUNT },
		{ "writers", "Writers", CELL_COUNT },
		{ "shared", NULL, CELL_FLAG },
		{ "sharing", "Sharing", CELL_TEXT },
		{ "contended", NULL, CELL_COUNT },
		{ "pid", "PID", CELL_ID },
		{ "cacheline", "Cache line", CELL_ADDRESS },
		{ "phys", NULL, CELL_ADDRESS },
		{ "data", "Data", CELL_FUNCTION },
		{ 0 },
	};
	scoped(units_deinit) struct units lines = { 0 };
	scoped(buf_deinit) struct buf text = { 0 };
	scoped_memory_walk walk = { .on_access = line_add, .arg = &lines };
	TRY(memory_walk_run(&walk, reader));
	rows_init(rows, columns);
	vec_for_each(&lines.all, line)
		rows_add(rows, cell_number(line->reads + line->writes), cell_number(line->reads),
			 cell_number(line->writes), cell_number(line->writers.count),
			 cell_number(line->writers.count > 1), cell_text(line_sharing(line)),
			 cell_number(line->contended), cell_number(line->pid),
			 unit_address(&lines, line), cell_number_if(line->phys, line->phys),
			 unit_data(line, &text));
	rows_sort(rows, "cacheline");
	rows_sort(rows, "accesses");
	rows_sort(rows, "shared");
	memory_explain(&walk, rows);
	return rows_error(rows);
}

struct part {
	uint64_t accesses, pages, new_pages;
};

struct working_set {
	struct units pages;
	uint64_t from, step;
	VEC(struct part) parts;
};

static void working_set_deinit(struct working_set *set)
{
	units_deinit(&set->pages);
	vec_deinit(&set->parts);
}

static struct tracer_error *working_set_add(void *arg, const struct memory_access *access)
{
	struct working_set *set = arg;
	size_t index = (MAX(access->time, set->from) - set->from) / set->step;
	struct unit *page = unit_count(&set->pages, access, set->pages.page_size);
	if (!page || !vec_ensure(&set->parts, index + 1))
		return tracer_error_nomem();
	struct part *part = &set->parts.items[index];
	part->accesses += access->count;
	part->pages += page->part != index + 1;
	part->new_pages += !page->part;
	page->part = index + 1;
	return NULL;
}

struct tracer_error *memory_by_time(struct tracer_reader *reader, size_t points, struct rows *rows)
{
	static const struct column columns[] = {
		{ "time_ns", "Time", CELL_TIME },	 { "accesses", "Accesses", CELL_COUNT },
		{ "pages", "Pages", CELL_COUNT },	 { "bytes", "Working set", CELL_BYTES },
		{ "total_bytes", "So far", CELL_BYTES }, { 0 },
	};
	uint64_t from = reader_from_ns(reader), to = MAX(reader_to_ns(reader), from), total = 0;
	scoped(working_set_deinit) struct working_set set = {
		.pages.page_size = reader_page_size(reader),
		.from = from,
		.step = (to - from) / points + 1,
	};
	scoped_memory_walk walk = { .on_access = working_set_add, .arg = &set };
	TRY(memory_walk_run(&walk, reader));
	rows_init(rows, columns);
	vec_for_each(&set.parts, part) {
		total += part->new_pages * set.pages.page_size;
		rows_add(rows, cell_number(from + (uint64_t)(part - set.parts.items) * set.step),
			 cell_number(part->accesses), cell_number(part->pages),
			 cell_number(part->pages * set.pages.page_size), cell_number(total));
	}
	memory_explain(&walk, rows);
	if (walk.samples)
		rows_note(rows,
			  "Only sampled pages count, so the working set is at least this large; "
			  "it is larger wherever Pages is near Accesses.");
	return rows_error(rows);
}
