#include "text/safe.h"

#include <ctype.h>
#include <locale.h>
#include <pthread.h>
#include <wchar.h>

#include "base/util.h"

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"
#define ELLIPSIS "..."
#define LAST_CODE_POINT 0x10ffff

static const char hex_digits[] = "0123456789abcdef";

struct character {
	struct bytes bytes;
	wchar_t code; /* 0 for a byte that is not valid UTF-8. */
	int width;    /* Negative if it must not reach a terminal. */
};

static locale_t utf8_locale;

static void utf8_locale_create(void)
{
	utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

static bool reorders_text(wchar_t code)
{
	return (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

static struct character multibyte_decode(const unsigned char *data, size_t left)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, utf8_locale_create);

	locale_t previous = uselocale(utf8_locale);
	struct character result = { .bytes = { data, 1 }, .width = -1 };
	wchar_t code = 0;
	size_t size = mbrtowc(&code, (const char *)data, left, &(mbstate_t){ 0 });
	if (size <= left && code <= LAST_CODE_POINT) {
		result.bytes.size = size;
		result.code = code;
		result.width = reorders_text(code) ? -1 : wcwidth(code);
	}
	uselocale(previous);
	return result;
}

static inline struct character character_at(struct bytes text, size_t offset)
{
	const unsigned char *data = text.data + offset;
	if (*data >= 0x80)
		return multibyte_decode(data, text.size - offset);
	return (struct character){ { data, 1 }, *data, *data >= ' ' && *data != 0x7f ? 1 : -1 };
}

static size_t put_escape(struct buf *out, struct character character)
{
	size_t before = out->size;
	if (character.code == '\n' || character.code == '\t') {
		text_put(out, character.code == '\n' ? "\\n" : "\\t");
		return out->size - before;
	}
	for (size_t i = 0; i < character.bytes.size; i++) {
		text_put(out, "\\x");
		text_put_hex(out, (struct bytes){ character.bytes.data + i, 1 });
	}
	return out->size - before;
}

static inline size_t put_visible(struct buf *out, struct character character)
{
	if (character.width < 0)
		return put_escape(out, character);
	buf_put(out, character.bytes.data, character.bytes.size);
	return (size_t)character.width;
}

size_t text_put_fitted(struct buf *out, struct bytes text, size_t max_width)
{
	size_t dots = MIN(max_width, strlen(ELLIPSIS));
	size_t width = 0, cut_size = out->size, cut_width = 0;
	for (size_t i = 0; i < text.size;) {
		struct character character = character_at(text, i);
		i += character.bytes.size;
		width += put_visible(out, character);
		if (width > max_width) {
			out->size = cut_size;
			buf_put(out, ELLIPSIS, dots);
			return cut_width + dots;
		}
		if (width <= max_width - dots) {
			cut_size = out->size;
			cut_width = width;
		}
	}
	return width;
}

size_t text_put_terminal(struct buf *out, struct bytes text)
{
	return text_put_fitted(out, text, SIZE_MAX);
}

void text_put_escaping(struct buf *out, struct bytes text, const char *also)
{
	for (size_t i = 0; i < text.size;) {
		struct character character = character_at(text, i);
		if (strchr(also, text.data[i]))
			character.width = -1;
		put_visible(out, character);
		i += character.bytes.size;
	}
}

void text_put_markup(struct buf *out, struct bytes text)
{
	for (size_t i = 0; i < text.size;) {
		struct character character = character_at(text, i);
		if (character.width > 0 && strchr("<>&\"'", text.data[i]))
			buf_printf(out, "&#%d;", text.data[i]);
		else
			put_visible(out, character);
		i += character.bytes.size;
	}
}

void text_put_shell_word(struct buf *out, const char *word)
{
	bool is_plain = *word;
	for (const char *at = word; *at; at++)
		is_plain &= isascii(*at) && (isalnum(*at) || strchr("_./+-@%:,=", *at));
	text_put(out, is_plain ? "" : "$'");
	text_put_escaping(out, bytes_of_string(word), "'\\");
	text_put(out, is_plain ? "" : "'");
}

static inline void put_valid(struct buf *out, struct character character)
{
	if (character.code)
		buf_put(out, character.bytes.data, character.bytes.size);
	else
		text_put(out, REPLACEMENT_CHARACTER);
}

void text_put_utf8(struct buf *out, struct bytes text)
{
	for (size_t i = 0; i < text.size;) {
		struct character character = character_at(text, i);
		put_valid(out, character);
		i += character.bytes.size;
	}
}

/* How many bytes from offset on are printable ASCII that JSON takes as it is. */
static size_t json_plain_span(struct bytes text, size_t offset)
{
	size_t end = offset;
	for (; end < text.size; end++) {
		unsigned char byte = text.data[end];
		if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\' || byte == '<')
			break;
	}
	return end - offset;
}

/* Not Jansson's: it passes DEL, the C1 controls and "<" through, and allocates for each value. */
void text_put_json(struct buf *out, struct bytes text)
{
	text_put(out, "\"");
	for (size_t i = 0; i < text.size;) {
		size_t plain = json_plain_span(text, i);
		buf_put(out, text.data + i, plain);
		i += plain;
		if (i == text.size)
			break;
		struct character character = character_at(text, i);
		wchar_t code = character.code;
		if (code == '"' || code == '\\')
			text_put(out, "\\");
		if (code == '<' || (character.width < 0 && code && code <= UINT16_MAX))
			buf_printf(out, "\\u%04x", (unsigned)code);
		else
			put_valid(out, character);
		i += character.bytes.size;
	}
	text_put(out, "\"");
}

void text_put_hex(struct buf *out, struct bytes data)
{
	for (size_t i = 0; i < data.size; i++) {
		char digits[] = { hex_digits[data.data[i] >> 4], hex_digits[data.data[i] & 0xf] };
		buf_put(out, digits, sizeof(digits));
	}
}

void text_put_spaces(struct buf *out, size_t count)
{
	if (!count || !buf_reserve(out, count))
		return;
	memset(out->data + out->size, ' ', count);
	out->size += count;
}

static inline void put_digits(struct buf *out, uint64_t n, unsigned base)
{
	char digits[sizeof("18446744073709551615")];
	size_t start = sizeof(digits);
	do {
		digits[--start] = hex_digits[n % base];
		n /= base;
	} while (n);
	buf_put(out, digits + start, sizeof(digits) - start);
}

void text_put_decimal(struct buf *out, uint64_t n)
{
	put_digits(out, n, 10);
}

void text_put_signed(struct buf *out, int64_t n)
{
	if (n < 0)
		text_put(out, "-");
	put_digits(out, n < 0 ? 0 - (uint64_t)n : (uint64_t)n, 10);
}

void text_put_address(struct buf *out, uint64_t address)
{
	text_put(out, "0x");
	put_digits(out, address, 16);
}

const char *text_string(struct buf *text)
{
	if (!buf_reserve(text, 1))
		return "";
	text->data[text->size] = 0;
	return (const char *)text->data;
}
