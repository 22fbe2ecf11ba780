/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Static probes (USDT): what the writer tells BPF about a site, and the record of a hit. */
#pragma once

#include "wire/records.h"

#define USDT_CHANNEL "usdt"
#define USDT_ARGUMENT_LIMIT 12
#define USDT_STRING_LIMIT 3
#define USDT_STRING_SIZE 1024
#define USDT_SITE_LIMIT 8192
#define USDT_UNREADABLE 0xffffffff

enum {
	RAW_USDT = RAW_USDT_FIRST,
};

/* A site's cookie. */
union usdt_cookie {
	__u64 word;
	struct {
		__u16 site; /* From 1. */
		__u8 argument_count, string_count;
		/* The argument that points to each; above it, from 1, the one with its length. */
		__u8 strings[USDT_STRING_LIMIT];
	};
};

/* Where an argument is: the plan's constant with the key usdt_key(). */
union usdt_place {
	__u64 word;
	struct {
		__s32 offset;
		__u8 has_register, saved_index; /* Adds that word of the saved registers. */
		__u8 load_size;			/* If not 0, the sum is an address. */
	};
};

static inline __u64 usdt_key(__u64 site, __u64 argument)
{
	return site * USDT_ARGUMENT_LIMIT + argument;
}

/* It ends after its last string. */
struct raw_usdt {
	struct record header;
	__u64 cookie, arguments[USDT_ARGUMENT_LIMIT];
	struct usdt_string {
		__u32 size, unused;
		char text[USDT_STRING_SIZE];
	} strings[USDT_STRING_LIMIT];
};
