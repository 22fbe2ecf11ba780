#include "runtimes/chain/codes.h"

#include "base/cursor.h"
#include "base/map_owned.h"
#include "base/util.h"
#include "wire/chain.h"

#define COPIES_LIMIT (2 * CHAIN_COPY_LIMIT)
#define ROUNDS_KEPT 2 /* Whole ones, so the writer may be behind by one. */

/* As much as one copy has from this address on. */
static struct bytes copy_at(struct bytes copies, uint64_t address)
{
	for (struct cursor cur = cursor_of(copies); cursor_left(&cur) && !cur.failed;) {
		struct chain_copy copy;
		cursor_read(&cur, sizeof(copy), &copy);
		struct bytes bytes = cursor_take(&cur, copy.size);
		uint64_t skipped = address - copy.address;
		if (skipped < bytes.size)
			return (struct bytes){ bytes.data + skipped, bytes.size - skipped };
	}
	return bytes_of_string("");
}

bool chain_read(const struct chain_memory *memory, uint64_t address, void *ret, size_t size)
{
	for (size_t done = 0; done < size;) {
		struct bytes copied = copy_at(memory->copies, address + done);
		if (!copied.size)
			return runtime_read(memory->process, address + done, (char *)ret + done,
					    size - done);
		size_t taken = MIN(copied.size, size - done);
		memcpy((char *)ret + done, copied.data, taken);
		done += taken;
	}
	return true;
}

uint64_t chain_copy_address(const struct chain_memory *memory, uint64_t size)
{
	for (struct cursor cur = cursor_of(memory->copies); cursor_left(&cur) && !cur.failed;) {
		struct chain_copy copy;
		cursor_read(&cur, sizeof(copy), &copy);
		if (copy.size == size)
			return copy.address;
		cursor_take(&cur, copy.size);
	}
	return 0;
}

uint64_t chain_read_word(const struct chain_memory *memory, uint64_t address)
{
	uint64_t word;
	return chain_read(memory, address, &word, sizeof(word)) ? word : 0;
}

uint32_t chain_read_u32(const struct chain_memory *memory, uint64_t address)
{
	uint32_t number;
	return chain_read(memory, address, &number, sizeof(number)) ? number : 0;
}

bool chain_read_into(const struct chain_memory *memory, uint64_t address, uint64_t size,
		     struct buf *to)
{
	if (size > CHAIN_COPY_LIMIT || !buf_reserve(to, size + 1) ||
	    !chain_read(memory, address, to->data + to->size, size))
		return false;
	to->size += size;
	return true;
}

static void code_destroy(struct chain_code *code)
{
	buf_deinit(&code->name);
	buf_deinit(&code->file);
	buf_deinit(&code->copies);
	vec_deinit(&code->lines);
	free(code);
}

static struct chain_code *code_of(struct chain_codes *codes, uint64_t key)
{
	struct chain_code *code = map_get_zeroed(&codes->by_key, key, sizeof(*code));
	if (code)
		code->round = codes->round;
	return code;
}

void chain_codes_note(struct chain_codes *codes, struct bytes payload)
{
	struct cursor cur = cursor_of(payload);
	struct chain_copy copy;
	cursor_read(&cur, sizeof(copy), &copy);
	cursor_take(&cur, copy.size);
	struct chain_code *code = cur.failed ? NULL : code_of(codes, copy.key);
	if (code && !code->described && code->copies.size < COPIES_LIMIT &&
	    copy_at(buf_bytes(&code->copies), copy.address).size < copy.size)
		buf_put(&code->copies, payload.data, cur.pos);
}

struct chain_code *chain_codes_get(struct chain_codes *codes, struct runtime_process *process,
				   uint64_t key, uint64_t address)
{
	struct chain_code *code = code_of(codes, key);
	if (code && !code->described) {
		struct chain_memory memory = { process, buf_bytes(&code->copies) };
		code->name.size = code->file.size = code->lines.count = 0;
		code->described = codes->describe(codes->language, &memory, address, code) &&
				  !code->name.failed && !code->file.failed;
		if (!code->described)
			return NULL;
		buf_deinit(&code->copies);
	}
	if (code && !code->function)
		code->function =
			runtime_function(process, buf_bytes(&code->name), buf_bytes(&code->file));
	return code;
}

void chain_codes_expire(struct chain_codes *codes, uint64_t now)
{
	if (now - codes->round_start < CHAIN_MEMO_NS)
		return;
	codes->round_start = now;
	codes->round++;
	scoped_vec VEC(uint64_t) old = { 0 };
	map_for_each(&codes->by_key, entry) {
		struct chain_code *code = entry->pointer;
		if (codes->round - code->round > ROUNDS_KEPT && vec_push(&old, entry->key))
			code_destroy(code);
	}
	vec_for_each(&old, key)
		map_remove(&codes->by_key, *key);
}

void chain_codes_forget_functions(struct chain_codes *codes)
{
	map_for_each(&codes->by_key, entry)
		((struct chain_code *)entry->pointer)->function = NULL;
}

void chain_codes_deinit(struct chain_codes *codes)
{
	map_for_each(&codes->by_key, entry)
		code_destroy(entry->pointer);
	map_deinit(&codes->by_key);
}

uint32_t chain_code_line(const struct chain_code *code, uint64_t offset)
{
	if (code->position_is_line)
		return (uint32_t)offset;
	size_t low = 0, high = code->lines.count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (code->lines.items[middle].start <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? code->lines.items[low - 1].line : 0;
}

bool chain_lines_add(chain_lines *lines, uint64_t start, int64_t line)
{
	struct chain_line next = { (uint32_t)start, line > 0 && line <= INT32_MAX ? line : 0 };
	return (lines->count && lines->items[lines->count - 1].line == next.line) ||
	       vec_push(lines, next);
}
