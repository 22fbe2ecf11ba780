#include "protocols/sql.h"

#include <strings.h>

#include "base/map_owned.h"

#define STATEMENT_LIMIT 4096
#define IDENTIFIER_LIMIT 64

struct lexer {
	const unsigned char *at, *end;
	enum sql_dialect dialect;
};

enum token {
	TOKEN_SPACE, /* Or a comment. */
	TOKEN_VALUE,
	TOKEN_TEXT,
};

static unsigned lexer_peek(const struct lexer *lexer, size_t ahead)
{
	return (size_t)(lexer->end - lexer->at) > ahead ? lexer->at[ahead] : 0;
}

static bool is_word_byte(unsigned byte)
{
	return is_letter(byte) || is_digit(byte) || byte == '_' || byte >= 0x80;
}

/* Goes past the next occurrence of the text, or to the end. */
static void skip_past(struct lexer *lexer, const void *text, size_t size)
{
	const unsigned char *found =
		memmem(lexer->at, (size_t)(lexer->end - lexer->at), text, size);
	lexer->at = found ? found + size : lexer->end;
}

/*
 * Whether a backslash escapes a quote depends on settings of the session. A wrong guess would turn
 * the later literals inside out, so the statement is not read beyond one that might.
 */
static void skip_quoted(struct lexer *lexer)
{
	unsigned char quote = *lexer->at;
	while (lexer_peek(lexer, 0) == quote) {
		lexer->at++;
		skip_past(lexer, &quote, 1);
		if (lexer->at < lexer->end && lexer->at[-2] == '\\')
			lexer->at = lexer->end;
	}
}

static void skip_block_comment(struct lexer *lexer)
{
	for (size_t depth = 0; lexer->at < lexer->end;) {
		unsigned pair = lexer_peek(lexer, 0) << 8 | lexer_peek(lexer, 1);
		bool opens = pair == ('/' << 8 | '*') && (!depth || lexer->dialect == SQL_POSTGRES);
		bool closes = pair == ('*' << 8 | '/');
		lexer->at += opens || closes ? 2 : 1;
		depth = depth + opens - closes;
		if (!depth)
			return;
	}
}

/* $1, or a string between two $tag$. */
static void skip_dollar(struct lexer *lexer)
{
	const unsigned char *start = lexer->at++;
	while (is_word_byte(lexer_peek(lexer, 0)))
		lexer->at++;
	if (lexer_peek(lexer, 0) == '$' && !is_digit(start[1])) {
		lexer->at++;
		skip_past(lexer, start, (size_t)(lexer->at - start));
	}
}

static void skip_number(struct lexer *lexer)
{
	for (lexer->at++; lexer->at < lexer->end; lexer->at++) {
		unsigned byte = *lexer->at;
		bool is_exponents_sign = (byte == '-' || byte == '+') &&
					 (lexer->at[-1] | 0x20) == 'e' &&
					 is_digit(lexer_peek(lexer, 1));
		if (!is_word_byte(byte) && byte != '.' && !is_exponents_sign)
			return;
	}
}

static enum token word_read(struct lexer *lexer)
{
	const unsigned char *start = lexer->at;
	while (is_word_byte(lexer_peek(lexer, 0)) || lexer_peek(lexer, 0) == '$')
		lexer->at++;
	/* E'...', x'...' and _utf8'...' are one literal. */
	if (lexer_peek(lexer, 0) == '\'' && (lexer->at - start == 1 || *start == '_')) {
		skip_quoted(lexer);
		return TOKEN_VALUE;
	}
	return lexer->at - start > IDENTIFIER_LIMIT ? TOKEN_VALUE : TOKEN_TEXT;
}

/* after_operand tells a subtraction from a negative number. */
static enum token token_read(struct lexer *lexer, bool after_operand)
{
	unsigned byte = *lexer->at, next = lexer_peek(lexer, 1);
	bool mysql = lexer->dialect == SQL_MYSQL;
	if (byte <= ' ') {
		lexer->at++;
		return TOKEN_SPACE;
	}
	if (is_word_byte(byte) && !is_digit(byte))
		return word_read(lexer);
	if ((byte == '-' && next == '-' && (!mysql || lexer_peek(lexer, 2) <= ' ')) ||
	    (byte == '#' && mysql)) {
		while (lexer->at < lexer->end && *lexer->at != '\n' &&
		       (mysql || *lexer->at != '\r'))
			lexer->at++;
		return TOKEN_SPACE;
	}
	if (byte == '/' && next == '*') {
		skip_block_comment(lexer);
		return TOKEN_SPACE;
	}
	if (byte == (mysql ? '`' : '"')) {
		unsigned char quote = *lexer->at++;
		skip_past(lexer, &quote, 1);
		return TOKEN_TEXT;
	}
	if (byte == '\'' || byte == '"') {
		skip_quoted(lexer);
	} else if (byte == '$' && !mysql) {
		skip_dollar(lexer);
	} else if (is_digit(byte) ||
		   (is_digit(next) && (byte == '.' || (byte == '-' && !after_operand)))) {
		skip_number(lexer);
	} else {
		lexer->at++;
		return byte == '?' && mysql ? TOKEN_VALUE : TOKEN_TEXT;
	}
	return TOKEN_VALUE;
}

/* Takes back the comma after `item`, if the name ends so: lists of any length get one shape. */
static bool list_continues(struct name *name, const char *item)
{
	struct bytes text = name_bytes(name);
	text.size -= bytes_end_with(text, " ", 1);
	if (!bytes_end_with(text, ",", 1))
		return false;
	text.size--;
	text.size -= bytes_end_with(text, " ", 1);
	if (!bytes_end_with(text, item, strlen(item)))
		return false;
	name->size = text.size;
	return true;
}

static void rows_fold(struct name *name)
{
	static const char row[] = "(?)";
	if (!bytes_end_with(name_bytes(name), row, strlen(row)))
		return;
	name->size -= strlen(row);
	if (!list_continues(name, row))
		name->size += strlen(row);
}

void sql_shape_put(struct name *name, struct bytes text, enum sql_dialect dialect)
{
	struct lexer lexer = { text.data, text.data + text.size, dialect };
	size_t start = name->size;
	bool spaced = false, after_operand = false;
	while (lexer.at < lexer.end && !name_is_full(name)) {
		const unsigned char *token = lexer.at;
		enum token type = token_read(&lexer, after_operand);
		if (type == TOKEN_SPACE) {
			spaced = name->size > start;
			continue;
		}
		if (type != TOKEN_VALUE || !list_continues(name, "?")) {
			name_put(name, " ", spaced);
			if (type == TOKEN_VALUE)
				name_put(name, "?", 1);
			else
				name_put(name, token, (size_t)(lexer.at - token));
		}
		if (*token == ')')
			rows_fold(name);
		after_operand = type == TOKEN_VALUE || *token == ')' || is_word_byte(*token);
		spaced = false;
	}
	if (name_is_full(name))
		name_put_string(name, "...");
	while (name->size > start && strchr("; ", name->text[name->size - 1]))
		name->size--;
	if (name->size == start)
		name_put_string(name, "(empty)");
}

enum verdict sql_recognise(struct bytes text)
{
	static const char *const starts[] = {
		"select",  "insert",   "update", "delete",  "begin",   "commit",  "rollback",
		"with",	   "set",      "show",	 "start",   "end",     "create",  "drop",
		"alter",   "call",     "do",	 "use",	    "replace", "explain", "analyze",
		"vacuum",  "copy",     "lock",	 "unlock",  "prepare", "execute", "dealloc",
		"fetch",   "declare",  "close",	 "discard", "listen",  "notify",  "savepoint",
		"release", "truncate", "values", "table",   "merge",   "grant",	  "revoke",
		"reset",   "refresh",  "load",	 "flush",   "desc",    "/*",	  "--",
		"(",	   ";",
	};
	while (text.size && strchr(" \t\r\n", text.data[0]) && text.data[0])
		text = bytes_from(text, 1);
	enum verdict verdict = VERDICT_NO;
	for (size_t i = 0; i < ARRAY_SIZE(starts) && verdict != VERDICT_YES; i++) {
		size_t size = strlen(starts[i]);
		if (!strncasecmp((const char *)text.data, starts[i], MIN(size, text.size)))
			verdict = text.size < size ? VERDICT_MAYBE : VERDICT_YES;
	}
	return verdict;
}

void statements_put(struct statements *statements, uint64_t number, struct bytes shape)
{
	statements_remove(statements, number);
	char *copy = statements->shapes.count < STATEMENT_LIMIT
			     ? map_get_zeroed(&statements->shapes, number, shape.size + 1)
			     : NULL;
	if (copy)
		bytes_to_string(shape, copy, shape.size + 1);
}

struct bytes statements_get(const struct statements *statements, uint64_t number)
{
	return bytes_of_string(map_get(&statements->shapes, number) ?: "");
}

void statements_remove(struct statements *statements, uint64_t number)
{
	free(map_get(&statements->shapes, number));
	map_remove(&statements->shapes, number);
}

void statements_deinit(struct statements *statements)
{
	map_free_all(&statements->shapes);
}
