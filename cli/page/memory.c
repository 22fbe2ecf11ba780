/*
 * The page's map of memory accesses. Each data object is a band of rows, and a row stands for more
 * addresses as its band fills up; so a small variable stays sharp beside a large array.
 */
#include "analysis/memory/memory.h"

#include "page/page.h"
#include "text/safe.h"

#define BIN_BITS 8
#define ROW_BITS 48
#define BINS (1u << BIN_BITS)
#define BAND_LIMIT 128 /* The last is for all further objects. */
#define CELL_LIMIT 64000
#define FINEST_SHIFT 3
#define NAME_COLUMNS 120
/* A cell has its reads in the high half, and its writes in the low. */
#define ONE_READ (1ULL << 32)

struct band {
	uint32_t name, mapping; /* In `names`. */
	unsigned shift;
	size_t cell_count;
};

struct access_map {
	struct page *page;
	struct map band_indexes; /* Plus 1, by data object. */
	struct intern names;
	struct band bands[BAND_LIMIT];
	size_t band_count;
	struct map cells; /* By band, row and bin, from the high bits down. */
};

static void access_map_deinit(struct access_map *map)
{
	map_deinit(&map->band_indexes);
	intern_deinit(&map->names);
	map_deinit(&map->cells);
}

#define KEY_BAND(key) ((key) >> (ROW_BITS + BIN_BITS))
#define KEY_ROW(key) ((key) >> BIN_BITS & ((1ULL << ROW_BITS) - 1))
#define KEY_BIN(key) ((key) & (BINS - 1))

static struct tracer_error *cell_add(struct access_map *map, uint64_t band, uint64_t row,
				     uint64_t bin, uint64_t counts)
{
	struct map_entry *cell =
		map_insert(&map->cells, band << (ROW_BITS + BIN_BITS) |
						KEY_ROW(row << BIN_BITS) << BIN_BITS | bin);
	if (!cell)
		return tracer_error_nomem();
	map->bands[band].cell_count += !cell->value;
	cell->value += counts;
	return NULL;
}

/* Halves the rows of the fullest bands. */
static struct tracer_error *cells_coarsen(struct access_map *map)
{
	size_t most = 0;
	for (size_t i = 0; i < map->band_count; i++)
		most = MAX(most, map->bands[i].cell_count);
	bool halved[BAND_LIMIT] = { 0 };
	for (size_t i = 0; i < map->band_count; i++) {
		struct band *band = &map->bands[i];
		halved[i] = band->cell_count > most / 2 && band->shift < FINEST_SHIFT + ROW_BITS;
		band->shift += halved[i];
		band->cell_count = 0;
	}
	scoped(map_deinit) struct map finer = map->cells;
	map->cells = (struct map){ 0 };
	map_for_each(&finer, cell)
		TRY(cell_add(map, KEY_BAND(cell->key),
			     KEY_ROW(cell->key) >> halved[KEY_BAND(cell->key)], KEY_BIN(cell->key),
			     cell->value));
	return NULL;
}

static uint32_t name_keep(struct access_map *map, const char *name)
{
	return name ? intern_add(&map->names, name, strlen(name)) : 0;
}

static struct tracer_error *access_add(void *arg, const struct memory_access *access)
{
	struct access_map *map = arg;
	struct map_entry *index = map_insert(&map->band_indexes, access->target->id);
	if (!index)
		return tracer_error_nomem();
	if (!index->value && map->band_count < BAND_LIMIT) {
		bool last = map->band_count == BAND_LIMIT - 1;
		map->bands[map->band_count++] =
			(struct band){ name_keep(map, last ? "[all others]" : access->data),
				       name_keep(map, last ? NULL : access->mapping),
				       FINEST_SHIFT };
	}
	index->value = index->value ?: map->band_count;
	size_t band = index->value - 1;
	TRY(cell_add(map, band, access->addr >> map->bands[band].shift,
		     page_bin(map->page, access->time, BINS), access->write ? 1 : ONE_READ));
	if (map->cells.count > CELL_LIMIT)
		while (map->cells.count > CELL_LIMIT * 3 / 4)
			TRY(cells_coarsen(map));
	return NULL;
}

static int cell_compare(const void *left, const void *right)
{
	const struct map_entry *a = left, *b = right;
	return (a->key > b->key) - (a->key < b->key);
}

/* Writes the band whose cells start at `cell`, and returns where the next one's do. */
static const struct map_entry *band_put(struct access_map *map, const struct map_entry *cell)
{
	struct buf *out = &map->page->data;
	const struct band *band = &map->bands[KEY_BAND(cell->key)];
	json_put_open(out, NULL, "{");
	page_put_text(map->page, "name", intern_get(&map->names, band->name), NAME_COLUMNS);
	page_put_text(map->page, "mapping", intern_get(&map->names, band->mapping), NAME_COLUMNS);
	json_put_number(out, "step", 1ULL << band->shift);
	json_put_open(out, "rows", "[");
	for (const struct map_entry *end = cell + band->cell_count; cell < end;) {
		uint64_t row = KEY_ROW(cell->key);
		json_put_open(out, NULL, "[");
		json_put_number(out, NULL, row);
		for (; cell < end && KEY_ROW(cell->key) == row; cell++) {
			json_put_number(out, NULL, KEY_BIN(cell->key));
			json_put_number(out, NULL, cell->value / ONE_READ);
			json_put_number(out, NULL, cell->value % ONE_READ);
		}
		text_put(out, "]");
	}
	text_put(out, "]}");
	return cell;
}

struct tracer_error *page_put_memory(struct page *page)
{
	scoped(access_map_deinit) struct access_map map = { page };
	if (page->totals->kinds & view_find("memory", NULL)->kinds) {
		TRY(input_restart(page->input));
		TRY(memory_for_each(page->reader, access_add, &map));
	}
	scoped_vec VEC(struct map_entry) cells = { 0 };
	map_for_each(&map.cells, cell)
		if (!vec_push(&cells, *cell))
			return tracer_error_nomem();
	vec_sort(&cells, cell_compare);

	json_put_number(&page->data, "memoryBins", BINS);
	json_put_open(&page->data, "memory", "[");
	for (const struct map_entry *cell = cells.items; cell && cell < cells.items + cells.count;)
		cell = band_put(&map, cell);
	text_put(&page->data, "]");
	return NULL;
}
