/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What --tls probes. The function of a call_cookie.h cookie is one of these. */
#pragma once

#define TLS_CHANNEL "tls"

/* Each takes the session first. Those that move bytes take a buffer and its size next. */
enum tls_function {
	TLS_READ = 1,
	TLS_WRITE,
	TLS_READ_EX, /* It returns 1, and the fourth argument points to the count. */
	TLS_WRITE_EX,
	TLS_CLOSE,
};
