/* What a probe of --call means, packed into its cookie. Shared with bpf/. */
#pragma once

/* One instruction can have several roles, which take effect in this order. */
enum site_role {
	SITE_ENTRY = 1,
	SITE_RETURN = 2,
	SITE_LOOP = 4,	 /* A jump to its own function's entry, which is no new call. */
	SITE_TAIL = 8,	 /* A jump to the entry of another traced function. */
	SITE_LEAVE = 16, /* A tail call whose return cannot be probed. */
	SITE_CATCH = 32, /* The entry of __cxa_begin_catch. */
	SITE_GO = 64,	 /* In Go code: its registers, and stacks that move. */
};

#define SITE_ENTRY_ROLES (SITE_ENTRY | SITE_CATCH)
#define SITE_EXIT_ROLES (SITE_RETURN | SITE_LOOP | SITE_TAIL | SITE_LEAVE)

#define COOKIE_MAKE(function, condition, roles) \
	((unsigned long long)(function) << 32 | (condition) << 8 | (roles))
#define COOKIE_FUNCTION(cookie) ((unsigned)((cookie) >> 32))
#define COOKIE_CONDITION(cookie) ((unsigned)((cookie) >> 8) & 0xff)
#define COOKIE_ROLES(cookie) ((unsigned)(cookie)&0xff)
