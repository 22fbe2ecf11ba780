#include "symbols/inspection.h"

#include <malloc.h>

#include "symbols/code_pack.h"
#include "symbols/demangle.h"
#include "symbols/exports.h"
#include "symbols/image.h"
#include "symbols/listing.h"

#define OPEN_FILE_LIMIT 256
#define IDLE_LIMIT_NS (300 * SEC)
#define REPLY_SIZE_GOAL (4 * MIB)
#define RULE_BLOCK_NS (5 * MSEC) /* Far more than a compiler's tables take. */
#define STALL_NS (4 * RULE_BLOCK_NS)
#define FUNCTION_SIZE_LIMIT MIB
/* Modules and BPF programs come and go, but kallsyms takes 50 ms to read. */
#define KALLSYMS_REREAD_NS (30 * SEC)

struct inspected {
	struct buf identity;
	uint64_t used_ns;
	struct image *image; /* NULL for a listing. */
	struct listing listing;
	int perf_map_fd;
	uint64_t read_ns; /* When kallsyms was. */
	bool missed, too_slow;
	uint64_t blocks;
	uint64_t overtime_ns; /* What its blocks of rules took beyond RULE_BLOCK_NS each. */
};

void identity_put(struct buf *out, const struct object *object)
{
	buf_put_sized(out, bytes_of_string(object->path));
	buf_put_sized(out, object_build_id(object));
	buf_put_varint(out, object->device);
	buf_put_varint(out, object->inode);
	buf_put_varint(out, object->generation);
}

struct object *identity_read(struct bytes identity)
{
	struct cursor cur = cursor_of(identity);
	struct bytes path = cursor_sized(&cur), build_id = cursor_sized(&cur);
	uint64_t device = cursor_varint(&cur), inode = cursor_varint(&cur);
	uint64_t generation = cursor_varint(&cur);
	if (cur.failed || build_id.size > BUILD_ID_MAX_SIZE)
		return NULL;
	struct object *object = object_create(path, build_id);
	if (object) {
		object->device = device;
		object->inode = inode;
		object->generation = generation;
	}
	return object;
}

/* With its NUL, so that the reader needs no copy. */
void sized_text_put(struct buf *out, const char *text)
{
	size_t size = text ? strnlen(text, NAME_SIZE_LIMIT - 1) : 0;
	buf_put_varint(out, size + 1);
	buf_put(out, text, size);
	buf_put(out, "", 1);
}

const char *sized_text_read(struct cursor *cur)
{
	struct bytes text = cursor_sized(cur);
	return text.size > 1 && !text.data[text.size - 1] ? (const char *)text.data : NULL;
}

static void description_put(struct buf *out, const struct frame_description *frame)
{
	buf_put_varint(out, frame->name_count);
	if (!frame->name_count)
		return;
	buf_put_varint(out, frame->address);
	buf_put_varint(out, frame->function_address);
	buf_put_varint(out, frame->flags);
	buf_put_sized(out, frame->code);
	for (uint32_t i = 0; i < frame->name_count; i++) {
		sized_text_put(out, frame->names[i].function);
		sized_text_put(out, frame->names[i].file);
		buf_put_varint(out, frame->names[i].line);
	}
}

bool description_read(struct cursor *cur, struct source_name names[INLINE_DEPTH_LIMIT],
		      struct frame_description *ret)
{
	uint64_t count = cursor_varint(cur);
	cur->failed |= count > INLINE_DEPTH_LIMIT;
	if (!count || cur->failed)
		return false;
	*ret = (struct frame_description){ .names = names, .name_count = (uint32_t)count };
	ret->address = cursor_varint(cur);
	ret->function_address = cursor_varint(cur);
	ret->flags = (uint32_t)cursor_varint(cur) & FRAME_DESCRIBED_FLAGS;
	ret->code = cursor_sized(cur);
	for (uint32_t i = 0; i < count; i++) {
		names[i].function = sized_text_read(cur);
		names[i].file = sized_text_read(cur);
		names[i].line = (uint32_t)cursor_varint(cur);
	}
	cur->failed |= ret->code.size > FRAME_CODE_MAX_SIZE;
	return !cur->failed;
}

static void inspected_destroy(struct inspected *file)
{
	buf_deinit(&file->identity);
	image_close(file->image);
	listing_deinit(&file->listing);
	close_if_open(&file->perf_map_fd);
	free(file);
}
DEFINE_GUARD(struct inspected, inspected_destroy)

static struct tracer_error *inspected_load(struct inspected *file, struct finder *finder,
					   struct object *object)
{
	bool kernel = !strcmp(object->path, KERNEL_OBJECT);
	if (!kernel && !object_is_perf_map(object))
		return image_open(finder, object, &file->image);
	scoped_fd fd = finder->open_object(finder, object);
	if (fd == -ENOENT && !kernel)
		return tracer_error_create(
			fd, "there is no such file; a JIT compiler writes it when asked");
	if (fd < 0)
		return finder_error(fd);
	if (!kernel) {
		file->perf_map_fd = take_fd(fd);
		return NULL;
	}
	int errnum = listing_read_kallsyms(&file->listing, fd);
	if (errnum)
		return tracer_error_create(errnum, "read /proc/kallsyms");
	malloc_trim(0); /* From the second reading on, the buffers grow inside the heap. */
	file->read_ns = now_ns();
	if (!file->listing.ranges.all.count)
		return tracer_error_create(-EPERM, "/proc/kallsyms shows no addresses; "
						   "set the sysctl kernel.kptr_restrict to 1");
	return NULL;
}

static struct tracer_error *inspected_create(struct finder *finder, struct bytes identity,
					     struct inspected **ret)
{
	scoped(inspected_destroy_pointee) struct inspected *file = calloc(1, sizeof(*file));
	if (!file)
		return tracer_error_nomem();
	file->perf_map_fd = -1;
	buf_put(&file->identity, identity.data, identity.size);
	struct object *object = identity_read(identity);
	struct tracer_error *err =
		object ? inspected_load(file, finder, object) : tracer_error_nomem();
	object_put(object);
	if (!err)
		*ret = take_ptr(file);
	return err;
}

static bool inspected_is_stale(const struct inspected *file)
{
	if (file->image)
		return image_is_stale(file->image);
	return file->missed && file->read_ns && now_ns() - file->read_ns > KALLSYMS_REREAD_NS;
}

/* Takes the object's file out of the list, and closes those that have fallen out of use. */
static struct inspected *inspection_take(struct inspection *inspection, struct bytes identity)
{
	struct inspected *found = NULL, **all = inspection->files.items;
	size_t kept = 0, count = inspection->files.count;
	uint64_t now = now_ns();
	for (size_t i = 0; i < count; i++) {
		bool wanted = bytes_equal(buf_bytes(&all[i]->identity), identity);
		if (wanted && !inspected_is_stale(all[i]))
			found = all[i];
		else if (wanted || count - i > OPEN_FILE_LIMIT ||
			 now - all[i]->used_ns > IDLE_LIMIT_NS)
			inspected_destroy(all[i]);
		else
			all[kept++] = all[i];
	}
	inspection->files.count = kept;
	return found;
}

static struct tracer_error *inspection_open(struct inspection *inspection, struct bytes identity,
					    struct inspected **ret)
{
	if (!vec_reserve(&inspection->files, inspection->files.count + 1))
		return tracer_error_nomem();
	struct inspected *file = inspection_take(inspection, identity);
	if (!file)
		TRY(inspected_create(inspection->finder, identity, &file));
	file->used_ns = now_ns();
	*ret = inspection->files.items[inspection->files.count++] = file;
	return NULL;
}

/* A perf map grows while its process runs. */
static struct tracer_error *inspected_catch_up(struct inspected *file)
{
	int errnum = file->perf_map_fd < 0
			     ? 0
			     : listing_read_perf_map(&file->listing, file->perf_map_fd);
	return errnum ? tracer_error_create(errnum, "read it") : NULL;
}

static void put_listed(struct inspected *file, struct frame_key key, struct buf *reply)
{
	scoped(buf_deinit) struct buf scratch = { 0 };
	struct source_name name = { 0 };
	struct frame_description frame = { .address = key.offset, .names = &name };
	struct listed_symbol symbol;
	if (listing_find(&file->listing, key.offset - !!(key.flags & FRAME_RETURN), &symbol)) {
		name.function = demangle(symbol.name, &scratch);
		frame.function_address = symbol.start;
		frame.name_count = 1;
	}
	file->missed |= !frame.name_count;
	description_put(reply, &frame);
}

static void serve_names(struct inspected *file, struct cursor *keys, bool lines, struct buf *reply)
{
	while (cursor_left(keys) && !keys->failed && reply->size < REPLY_SIZE_GOAL) {
		struct frame_key key = { .offset = cursor_varint(keys) };
		key.flags = (uint32_t)cursor_varint(keys);
		if (!file->image) {
			put_listed(file, key, reply);
			continue;
		}
		struct frame_description frame = { 0 };
		image_describe(file->image, key, lines, &frame);
		description_put(reply, &frame);
	}
}

static void serve_function(struct image *image, uint64_t offset, struct buf *reply)
{
	const struct elf_file *binary = image_binary(image);
	uint64_t address, start, end;
	if (!elf_file_address(binary, offset, &address) ||
	    !image_function_at(image, address, &start, &end) ||
	    !elf_file_offset(binary, start, &offset) || end - start > FUNCTION_SIZE_LIMIT)
		return;
	buf_put_varint(reply, offset);
	buf_put_sized(reply, elf_file_bytes(binary, offset, end - start));
}

static void serve_match(struct image *image, struct cursor *args, struct buf *reply)
{
	const struct elf_file *binary = image_binary(image);
	unsigned kinds = (unsigned)cursor_varint(args);
	const char *pattern = sized_text_read(args) ?: "";
	scoped(buf_deinit) struct buf scratch = { 0 };
	const struct symbol *symbol;
	for (size_t at = 0; (symbol = image_match(image, pattern, kinds, &at));) {
		uint64_t offset = symbol->address - elf_file_base(binary);
		if (symbol->kind != SYMBOL_DATA &&
		    !elf_file_offset(binary, symbol->address, &offset))
			continue;
		buf_put_varint(reply, offset);
		buf_put_varint(reply, symbol->address);
		buf_put_varint(reply, symbol->size);
		buf_put_varint(reply, symbol->kind);
		sized_text_put(reply, demangle(symbol->name, &scratch));
	}
}

/* Gives the CPU time that it took. */
static uint64_t rules_time(struct inspected *file, uint64_t offset, struct buf *reply)
{
	uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	file->too_slow = !image_rules(file->image, offset, reply);
	return clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
}

/* A walk waits for these, so a file must not stay just under the limit again and again. */
static void serve_rules(const struct inspection *inspection, struct inspected *file,
			uint64_t offset, struct buf *reply)
{
	size_t before = reply->size;
	uint64_t spent = file->too_slow ? 0 : rules_time(file, offset, reply);
	/* A guest counts the time that its host takes away as CPU time, but seldom twice running.
	 */
	if (spent > STALL_NS) {
		reply->size = before;
		spent = rules_time(file, offset, reply);
	}
	/* The first block pays for opening the tables, which takes as long as they are large. */
	if (file->blocks++)
		file->overtime_ns += spent - MIN(spent, RULE_BLOCK_NS);
	file->too_slow |= file->overtime_ns > inspection->overtime_limit_ns;
	if (!file->too_slow)
		return;
	reply->size = 0;
	buf_put_varint(reply, 0);
	buf_printf(reply, "reading its unwind tables took too long");
}

static void serve_markers(const struct elf_file *binary, struct cursor *args, struct buf *reply)
{
	const char *markers[MARKER_LIMIT];
	size_t count = 0;
	while (count < MARKER_LIMIT && cursor_left(args) && !args->failed)
		markers[count++] = sized_text_read(args) ?: ".";
	/* Runtimes are read with the layouts of their 64-bit builds. */
	buf_put_varint(reply, binary->is_32bit ? 0 : exports_find_markers(binary, markers, count));
}

static void export_put(void *reply, const char *name, uint64_t address, uint64_t size)
{
	buf_put_varint(reply, address);
	buf_put_varint(reply, size);
	sized_text_put(reply, name);
}

static void serve_bytes(const struct elf_file *binary, struct cursor *args, struct buf *reply)
{
	uint64_t address = cursor_varint(args), size = cursor_varint(args), offset;
	if (!elf_file_offset(binary, address, &offset))
		return;
	struct bytes bytes = elf_file_bytes(binary, offset, MIN(size, REPLY_SIZE_GOAL));
	buf_put(reply, bytes.data, bytes.size);
}

/* A mapping starts at a page, so it may start before its segment. */
static void serve_code_offset(const struct elf_file *binary, struct cursor *args, struct buf *reply)
{
	uint64_t known = cursor_varint(args), distance = cursor_varint(args), bias = 0;
	uint64_t page = (uint64_t)getpagesize();
	if (known && !exports_load_bias(binary, 0, 1, known + page - 1, &bias))
		return;
	uint64_t address = distance + (known ? 1 - page - bias : elf_file_base(binary));
	vec_for_each(&binary->segments, segment)
		if (segment->executable && address + page > segment->address &&
		    address < segment->address + segment->file_size)
			return buf_put_varint(reply, address - segment->address + segment->offset);
}

static void serve_load_bias(const struct elf_file *binary, struct cursor *args, struct buf *reply)
{
	uint64_t start = cursor_varint(args), size = cursor_varint(args), bias;
	uint64_t offset = cursor_varint(args);
	if (!exports_is_second_view(binary, size, offset) &&
	    exports_load_bias(binary, start, size, offset, &bias))
		buf_put_varint(reply, bias);
}

static void serve_image(struct image *image, uint64_t kind, struct cursor *args, struct buf *reply)
{
	struct bytes build_id = image_binary(image)->build_id;
	if (kind == INSPECT_BUILD_ID)
		buf_put(reply, build_id.data, build_id.size);
	else if (kind == INSPECT_FUNCTION)
		serve_function(image, cursor_varint(args), reply);
	else if (kind == INSPECT_MATCH)
		serve_match(image, args, reply);
	else if (kind == INSPECT_CODE)
		image_pack_code(image, reply);
	else if (kind == INSPECT_MARKERS)
		serve_markers(image_binary(image), args, reply);
	else if (kind == INSPECT_EXPORTS)
		exports_match(image_binary(image), image_go(image), sized_text_read(args) ?: "",
			      export_put, reply);
	else if (kind == INSPECT_BYTES)
		serve_bytes(image_binary(image), args, reply);
	else if (kind == INSPECT_CODE_OFFSET)
		serve_code_offset(image_binary(image), args, reply);
	else if (kind == INSPECT_LOAD_BIAS)
		serve_load_bias(image_binary(image), args, reply);
}

void inspection_serve(void *arg, struct bytes request, struct buf *reply)
{
	struct inspection *inspection = arg;
	struct cursor cur = cursor_of(request);
	uint64_t kind = cursor_varint(&cur);
	struct inspected *file = NULL;
	struct tracer_error *err = inspection_open(inspection, cursor_sized(&cur), &file);
	bool wants_names = kind == INSPECT_SYMBOLS || kind == INSPECT_LINES;
	if (!err && wants_names)
		err = inspected_catch_up(file);
	buf_put_varint(reply, !err);
	if (err) {
		buf_printf(reply, "%s", tracer_error_message(err));
		tracer_error_destroy(err);
		return;
	}
	struct image *image = file->image;
	if (inspection->only_debug_files && image && !image_debug_file(image))
		return;
	if (wants_names)
		serve_names(file, &cur, kind == INSPECT_LINES, reply);
	else if (image && kind == INSPECT_RULES)
		serve_rules(inspection, file, cursor_varint(&cur), reply);
	else if (image)
		serve_image(image, kind, &cur, reply);
	else if (kind == INSPECT_CODE)
		listing_pack(&file->listing, reply);
}
