// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* A program's own static probes, with their arguments. */
#include "target.h"
#include "uprobe.h"
#include "wire/usdt_records.h"

__noinline __u64 usdt_argument(__u64 site, __u64 argument)
{
	__u64 key = site_constant_key(usdt_key(site, argument)), value = 0;
	const __u64 *word = bpf_map_lookup_elem(&site_cookies, &key);
	if (!word)
		return 0;
	union usdt_place place = { *word };
	const __u64 *saved = (const __u64 *)task_regs(bpf_get_current_task_btf());
	if (place.has_register && place.saved_index < SAVED_REGISTER_COUNT)
		bpf_probe_read_kernel(&value, sizeof(value), saved + place.saved_index);
	value += place.offset;
	if (!place.load_size)
		return value;
	__u64 loaded = 0;
	bpf_probe_read_user(&loaded, ((place.load_size - 1) & 7) + 1, (void *)value);
	return loaded;
}

static __always_inline void string_copy(struct usdt_string *string, __u64 site, __u8 arguments)
{
	const void *text = (void *)usdt_argument(site, arguments & 15);
	long size;
	if (arguments >> 4) {
		size = (__u32)usdt_argument(site, (arguments >> 4) - 1);
		size = size < USDT_STRING_SIZE ? size : USDT_STRING_SIZE - 1;
		asm volatile("" : "+r"(size));
		if (bpf_probe_read_user(string->text, size & (USDT_STRING_SIZE - 1), text))
			size = -1;
	} else {
		size = bpf_probe_read_user_str(string->text, USDT_STRING_SIZE, text) - 1;
	}
	string->size = size < 0 ? USDT_UNREADABLE : size;
}

UPROBE(on_usdt)
{
	struct target *target = target_current();
	if (!target)
		return 0;
	union usdt_cookie cookie = { site_cookie(ctx) };
	__u64 strings = cookie.string_count & USDT_STRING_LIMIT;
	struct ticket ticket;
	struct raw_usdt *record = record_begin(&ticket, target, RAW_USDT, bpf_ktime_get_ns(),
					       __builtin_offsetof(struct raw_usdt, strings) +
						       strings * sizeof(struct usdt_string));
	if (!record)
		return 0;
	record->cookie = cookie.word;
	for (int i = 0; i < USDT_ARGUMENT_LIMIT && i < cookie.argument_count; i++)
		record->arguments[i] = usdt_argument(cookie.site, i);
#pragma unroll
	for (unsigned i = 0; i < USDT_STRING_LIMIT; i++)
		if (i < strings)
			string_copy(&record->strings[i], cookie.site, cookie.strings[i]);
	record_commit(&ticket, record);
	return 0;
}
