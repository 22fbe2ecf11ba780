#include "protocols/hpack.h"

#include <nghttp2/nghttp2.h>

#include "base/shortage.h"
#include "protocols/line.h"

#define TABLE_SIZE_LIMIT 65536 /* What browsers allow their peers. */
#define DEFAULT_TABLE_SIZE 4096
#define ENTRY_OVERHEAD 32

static void value_keep(const nghttp2_nv *header, unsigned char *to, size_t room, size_t *size)
{
	*size = MIN(header->valuelen, room);
	memcpy(to, header->value, *size);
}

static void header_take(const nghttp2_nv *header, struct header_block *block)
{
	struct bytes name = { header->name, header->namelen };
	struct bytes value = { header->value, header->valuelen };
	uint64_t number;
	if (bytes_equal(name, bytes_of_string(":method")))
		value_keep(header, block->method, sizeof(block->method), &block->method_size);
	else if (bytes_equal(name, bytes_of_string(":path")))
		value_keep(header, block->path, sizeof(block->path), &block->path_size);
	else if (!line_number(bytes_upto(value, 3), 10, &number))
		return;
	else if (bytes_equal(name, bytes_of_string(":status")))
		block->status = (uint32_t)number;
	else if (bytes_equal(name, bytes_of_string("grpc-status")))
		block->grpc_status = (uint32_t)number;
}

static bool inflate(nghttp2_hd_inflater *inflater, struct bytes input, bool ends_block,
		    struct header_block *block)
{
	for (;;) {
		nghttp2_nv header;
		int flags = 0;
		ssize_t used = nghttp2_hd_inflate_hd2(inflater, &header, &flags, input.data,
						      input.size, ends_block);
		if (used < 0)
			return false;
		input = bytes_from(input, (size_t)used);
		if (flags & NGHTTP2_HD_INFLATE_EMIT)
			header_take(&header, block);
		if (flags & NGHTTP2_HD_INFLATE_FINAL)
			return !nghttp2_hd_inflate_end_headers(inflater);
		if (!(flags & NGHTTP2_HD_INFLATE_EMIT) && !input.size)
			return true;
	}
}

/*
 * Entries are numbered from the newest, so those that we see added have their right numbers however
 * many came before. The older ones are stood in for by empty headers, as many as could fit.
 */
static bool table_fill_with_blanks(nghttp2_hd_inflater *inflater)
{
	static const unsigned char blank_entry[] = { 0x40, 0, 0 };
	struct header_block ignored;
	for (size_t left = DEFAULT_TABLE_SIZE / ENTRY_OVERHEAD; left--;)
		if (!inflate(inflater, (struct bytes){ blank_entry, sizeof(blank_entry) }, !left,
			     &ignored))
			return false;
	return true;
}

static bool table_create(struct hpack *hpack)
{
	nghttp2_hd_inflater *inflater;
	if (nghttp2_hd_inflate_new(&inflater)) {
		shortage_note();
		return false;
	}
	hpack->inflater = inflater;
	return !nghttp2_hd_inflate_change_table_size(inflater, TABLE_SIZE_LIMIT) &&
	       table_fill_with_blanks(inflater);
}

bool hpack_read(struct hpack *hpack, struct bytes fragment, bool ends_block,
		struct header_block *block)
{
	if ((hpack->inflater || table_create(hpack)) &&
	    inflate(hpack->inflater, fragment, ends_block, block))
		return true;
	hpack_reset(hpack);
	return false;
}

void hpack_reset(struct hpack *hpack)
{
	if (hpack->inflater)
		nghttp2_hd_inflate_del(hpack->inflater);
	hpack->inflater = NULL;
}
