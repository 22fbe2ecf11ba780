/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* How a uprobe's program finds the cookie of the site that was hit. */
#pragma once

#include <linux/types.h>

/* No page is smaller, so an address and its offset in the file agree modulo this. */
#define SITE_PLACE_COUNT 4096
#define SITE_COOKIE_LIMIT (1 << 17)

/* The key in the map site_cookies. `group` is the cookie of the program's attachment. */
static inline __u64 site_key(__u64 group, __u64 address)
{
	return group * SITE_PLACE_COUNT + address % SITE_PLACE_COUNT;
}

/* The key there of one of a plan's constants. */
static inline __u64 site_constant_key(__u64 key)
{
	return key | 1ULL << 63;
}
