/* Bytes from a traced program, made harmless for where they are going. Each appends to out. */
#pragma once

#include "base/buf.h"

/*
 * For a terminal: control characters, invalid UTF-8 and characters that reorder text become \n,
 * \t or \xNN. Returns the width in columns.
 */
size_t text_put_terminal(struct buf *out, struct bytes text);
/* The same in at most max_width columns, the last three being dots if the text was cut. */
size_t text_put_fitted(struct buf *out, struct bytes text, size_t max_width);
/* As for a terminal, with the characters of `also` escaped too. */
void text_put_escaping(struct buf *out, struct bytes text, const char *also);
/* As for a terminal, with markup as entities: for XML and HTML, in text or in quotes. */
void text_put_markup(struct buf *out, struct bytes text);

/* As one word that a shell reads back as this text. */
void text_put_shell_word(struct buf *out, const char *word);

/* Unchanged, but for U+FFFD in place of each byte that is not valid UTF-8, and of NUL. */
void text_put_utf8(struct buf *out, struct bytes text);
/* The same as a JSON string, with its quotes. It is also safe on a terminal and in <script>. */
void text_put_json(struct buf *out, struct bytes text);

/* Two digits a byte. */
void text_put_hex(struct buf *out, struct bytes data);

static inline void text_put(struct buf *out, const char *trusted)
{
	buf_put(out, trusted, strlen(trusted));
}

void text_put_spaces(struct buf *out, size_t count);
/* These cost a tenth of buf_printf(), which shows in output with a line for each event. */
void text_put_decimal(struct buf *out, uint64_t n);
void text_put_signed(struct buf *out, int64_t n);
void text_put_address(struct buf *out, uint64_t address); /* 0x... */

/* Terminates the buffer without counting the NUL. Gives "" if memory ran out. */
const char *text_string(struct buf *text);
