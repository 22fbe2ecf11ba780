#include "symbols/listing.h"

#include "base/util.h"
#include "format/object.h"

#define READ_SIZE (64 * KIB)
#define LISTING_SIZE_LIMIT (512 * MIB)
#define LINE_SIZE_LIMIT (NAME_SIZE_LIMIT + 64)
/* kallsyms gives no sizes. Past this, an address is in something that it does not list. */
#define KERNEL_FUNCTION_SIZE_LIMIT (256 * KIB)
#define OVERLAP_LIMIT 4096

typedef void line_fn(struct listing *listing, char *line);

static void listing_add(struct listing *listing, uint64_t start, uint64_t size, const char *name)
{
	size_t offset = listing->names.size, name_size = strlen(name) + 1;
	if (name_size > 1 && buf_reserve(&listing->names, name_size) &&
	    ranges_add(&listing->ranges, start, start + MIN(size, UINT64_MAX - start), offset))
		buf_put(&listing->names, name, name_size);
}

static void listing_split(struct listing *listing, const char *text, size_t size, line_fn *parse)
{
	struct buf *line = &listing->partial;
	for (const char *end = text + size; text < end;) {
		const char *newline = memchr(text, '\n', (size_t)(end - text));
		size_t part = (size_t)((newline ?: end) - text);
		buf_put(line, text, MIN(part, LINE_SIZE_LIMIT - line->size));
		if (!newline)
			return;
		buf_put(line, "", 1);
		if (!line->failed)
			parse(listing, (char *)line->data);
		line->size = 0;
		text = newline + 1;
	}
}

/* Gives an errno. */
static int listing_read(struct listing *listing, int fd, line_fn *parse)
{
	char text[READ_SIZE];
	size_t before = listing->ranges.all.count;
	int errnum = 0;
	while (listing->position < LISTING_SIZE_LIMIT) {
		ssize_t size = pread(fd, text, sizeof(text), (off_t)listing->position);
		if (size <= 0) {
			errnum = size ? errno : 0;
			break;
		}
		listing->position += (size_t)size;
		listing_split(listing, text, (size_t)size, parse);
	}
	if (listing->ranges.all.count > before)
		ranges_sort(&listing->ranges);
	return errnum;
}

/* "ffffffff81000000 T name", and perhaps a tab and "[module]". */
static void parse_kallsyms_line(struct listing *listing, char *line)
{
	char *rest;
	uint64_t address = strtoull(line, &rest, 16);
	if (!address || rest[0] != ' ' || !rest[1] || !strchr("tTwW", rest[1]) || rest[2] != ' ')
		return;
	char *name = rest + 3;
	name[strcspn(name, "\t")] = 0;
	/* The padding before each function has a symbol of its own. */
	if (strncmp(name, "__pfx_", 6) != 0)
		listing_add(listing, address, KERNEL_FUNCTION_SIZE_LIMIT, name);
}

int listing_read_kallsyms(struct listing *listing, int fd)
{
	listing_deinit(listing);
	int errnum = listing_read(listing, fd, parse_kallsyms_line);
	struct range *all = listing->ranges.all.items;
	for (size_t i = 0; i + 1 < listing->ranges.all.count; i++)
		all[i].reach = all[i].end = MIN(all[i].end, all[i + 1].start);
	return errnum;
}

const char *perf_map_line(char *line, uint64_t *start, uint64_t *size)
{
	char *size_text, *name;
	*start = strtoull(line, &size_text, 16);
	*size = strtoull(size_text, &name, 16);
	if (size_text == line || name == size_text || (*name != ' ' && *name != '\t'))
		return NULL;
	name += strspn(name, " \t");
	name[strcspn(name, "\r")] = 0;
	return *name ? name : NULL;
}

static void parse_perf_map_line(struct listing *listing, char *line)
{
	uint64_t start, size;
	const char *name = perf_map_line(line, &start, &size);
	if (name)
		listing_add(listing, start, size, name);
}

int listing_read_perf_map(struct listing *listing, int fd)
{
	return listing_read(listing, fd, parse_perf_map_line);
}

void listing_deinit(struct listing *listing)
{
	buf_deinit(&listing->names);
	buf_deinit(&listing->partial);
	ranges_deinit(&listing->ranges);
	*listing = (struct listing){ 0 };
}

bool listing_find(const struct listing *listing, uint64_t address, struct listed_symbol *ret)
{
	const struct range *best = ranges_find(&listing->ranges, address), *range = best;
	if (!best)
		return false;
	/* A compiler that reuses memory lists the new code over the old. */
	for (int steps = 0; steps < OVERLAP_LIMIT && range > listing->ranges.all.items; steps++) {
		if ((--range)->reach <= address)
			break;
		if (range->end > address && range->value > best->value)
			best = range;
	}
	*ret = (struct listed_symbol){ best->start, (char *)listing->names.data + best->value };
	return true;
}
