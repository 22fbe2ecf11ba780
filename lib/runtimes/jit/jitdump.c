/* Reads perf's jitdump format, as tools/perf/Documentation/jitdump-specification.txt has it. */
#include <sys/stat.h>

#include "base/cursor.h"
#include "base/util.h"
#include "runtimes/jit/code_list.h"
#include "symbols/finder.h"

#define OWN_CLOCK 1		 /* A flag: its times are the processor's. */
#define READ_LIMIT MIB		 /* Of one record. */
#define LOAD_READ_SIZE (8 * KIB) /* Its name, without the code that follows. */
/* V8 adds this to the addresses of lines: the size of the header that `perf inject` puts first. */
#define V8_LINES_SHIFT 64

enum {
	RECORD_LOAD,
	RECORD_MOVE,
	RECORD_LINES,
};

struct file_header {
	char magic[4];
	uint32_t version, size, machine, padding, pid;
	uint64_t time, flags;
};

struct record_header {
	uint32_t kind, size;
	uint64_t time;
};

static struct bytes text_take(struct cursor *cur)
{
	struct bytes text =
		cursor_take(cur, strnlen((const char *)cur->data + cur->pos, cursor_left(cur)));
	cursor_take(cur, 1);
	return text;
}

/* They come before their code's record. */
static void lines_read(struct cursor *cur, struct code_list *list)
{
	struct bytes last = { 0 };
	uint32_t file = 0;
	list->lines.count = list->taken_lines;
	list->lines_start = cursor_u64(cur);
	for (uint64_t count = cursor_u64(cur); count && !cur->failed; count--) {
		struct jit_line line = { .offset = cursor_u64(cur) - list->lines_start };
		line.line = cursor_u32(cur);
		cursor_u32(cur);
		struct bytes name = text_take(cur);
		if (!last.data ||
		    (!bytes_equal(name, last) && !bytes_equal(name, bytes_of_string("\xff"))))
			file = code_list_text(list, last = name);
		line.file = file;
		if (!cur->failed && !vec_push(&list->lines, line))
			return;
	}
}

static bool starts_with(struct bytes text, const char *start)
{
	return text.size >= strlen(start) && !memcmp(text.data, start, strlen(start));
}

static void lines_take(struct code_list *list, struct bytes name, struct jit_code *code)
{
	bool is_v8 = starts_with(name, "JS:") || starts_with(name, "LazyCompile:");
	code->first_line = (uint32_t)list->taken_lines;
	for (; list->taken_lines < list->lines.count; code->line_count++)
		list->lines.items[list->taken_lines++].offset -= is_v8 ? V8_LINES_SHIFT : 0;
}

static void record_read(uint32_t kind, struct cursor *cur, struct jit_code code,
			struct code_list *list)
{
	if (kind == RECORD_LINES) {
		lines_read(cur, list);
		return;
	}
	cursor_take(cur, 2 * sizeof(uint32_t) + sizeof(uint64_t));
	code.start = cursor_u64(cur);
	if (kind == RECORD_MOVE) {
		const struct jit_code *old = code_list_find(list, code.start, code.latest);
		code = old ? (struct jit_code){ cursor_u64(cur), old->size, code.earliest,
						code.latest,	 old->name, old->first_line,
						old->line_count }
			   : (struct jit_code){ 0 };
	} else {
		code.size = cursor_u64(cur);
		cursor_u64(cur);
		struct bytes name = text_take(cur);
		code.name = code_list_text(list, name);
		if (code.start == list->lines_start)
			lines_take(list, name, &code);
	}
	if (!cur->failed)
		code_list_add(list, code);
}

void jitdump_read(struct code_file *file, struct code_list *list)
{
	struct file_header top;
	struct record_header header;
	struct stat status;
	uint64_t earliest = file->read_time, now = file->read_time = now_ns();
	if (fstat(file->fd, &status) < 0 || (uint64_t)status.st_size <= file->position ||
	    pread(file->fd, &top, sizeof(top), 0) != sizeof(top) ||
	    memcmp(top.magic, JITDUMP_MAGIC, sizeof(top.magic)) != 0)
		return;
	scoped(buf_deinit) struct buf body = { 0 };
	for (file->position = file->position ?: top.size;
	     !code_list_is_full(list) &&
	     pread(file->fd, &header, sizeof(header), (off_t)file->position) == sizeof(header) &&
	     header.size >= sizeof(header) &&
	     file->position + header.size <= (uint64_t)status.st_size;
	     file->position += header.size) {
		size_t size = MIN(header.size - sizeof(header),
				  header.kind == RECORD_LINES ? READ_LIMIT : LOAD_READ_SIZE);
		if (header.kind > RECORD_LINES || !size || !buf_reserve(&body, size) ||
		    pread(file->fd, body.data, size, (off_t)(file->position + sizeof(header))) !=
			    (ssize_t)size)
			continue;
		bool timed = !(top.flags & OWN_CLOCK) && header.time <= now;
		struct jit_code code = { .earliest = timed ? header.time : earliest,
					 .latest = timed ? header.time : now };
		record_read(header.kind, &(struct cursor){ body.data, size }, code, list);
	}
}
