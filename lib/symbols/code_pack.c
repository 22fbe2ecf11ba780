#include "symbols/code_pack.h"

#include "symbols/demangle.h"

struct symbol_packer {
	struct buf packed, scratch;
	uint64_t count, last_offset;
};

static void packer_add(struct symbol_packer *packer, uint64_t offset, uint64_t size,
		       const char *name)
{
	if (packer->count && offset <= packer->last_offset)
		return;
	buf_put_varint(&packer->packed, offset - packer->last_offset);
	buf_put_varint(&packer->packed, size);
	buf_put_sized(&packer->packed, bytes_of_string(demangle(name, &packer->scratch)));
	packer->last_offset = offset;
	packer->count++;
}

static void packer_finish(struct symbol_packer *packer, struct buf *out)
{
	buf_put_varint(out, packer->count);
	buf_put(out, packer->packed.data, packer->packed.size);
	out->failed |= packer->packed.failed;
	buf_deinit(&packer->packed);
	buf_deinit(&packer->scratch);
}

static void pack_segments(const struct elf_file *binary, struct buf *out)
{
	scoped(buf_deinit) struct buf packed = { 0 };
	uint64_t count = 0, end = 0;
	for (size_t i = 0; i < binary->segments.count; i++) {
		const struct elf_segment *segment = &binary->segments.items[i];
		struct bytes code = elf_file_bytes(binary, segment->offset, segment->file_size);
		if (!segment->executable || segment->offset < end || !code.size)
			continue;
		buf_put_varint(&packed, segment->offset);
		buf_put_varint(&packed, segment->address);
		buf_put_sized(&packed, code);
		end = segment->offset + code.size;
		count++;
	}
	buf_put_varint(out, count);
	buf_put(out, packed.data, packed.size);
	out->failed |= packed.failed;
}

void image_pack_code(struct image *image, struct buf *out)
{
	const struct elf_file *binary = image_binary(image);
	pack_segments(binary, out);
	struct symbol_packer packer = { 0 };
	size_t count;
	const struct symbol *all = image_symbols(image, &count);
	for (size_t i = 0; i < count; i++) {
		uint64_t offset, start, end;
		if (image_symbol_at(image, all[i].address, false) == &all[i] &&
		    image_function_at(image, all[i].address, &start, &end) &&
		    elf_file_offset(binary, start, &offset))
			packer_add(&packer, offset, end - start, all[i].name);
	}
	packer_finish(&packer, out);
}

void listing_pack(const struct listing *listing, struct buf *out)
{
	struct symbol_packer packer = { 0 };
	buf_put_varint(out, 0);
	for (size_t i = 0; i < listing->ranges.all.count; i++) {
		const struct range *range = &listing->ranges.all.items[i];
		if (range->end > range->start)
			packer_add(&packer, range->start, range->end - range->start,
				   (const char *)listing->names.data + range->value);
	}
	packer_finish(&packer, out);
}
