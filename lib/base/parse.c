#include "base/parse.h"

#include <ctype.h>
#include <string.h>

#include "base/util.h"

#define RANGE_LIMIT 65536

struct unit {
	const char *names; /* Each between spaces. */
	uint64_t factor;
};

static const struct unit size_units[] = {
	{ "  b ", 1 },	       { " k kb kib ", KIB },	     { " m mb mib ", MIB },
	{ " g gb gib ", GIB }, { " t tb tib ", 1024 * GIB }, { 0 },
};

static const struct unit duration_units[] = {
	{ " ns ", 1 },
	{ " us \xc2\xb5s ", USEC },
	{ " ms ", MSEC },
	{ "  s sec secs second seconds ", SEC },
	{ " m min mins minute minutes ", 60 * SEC },
	{ " h hr hour hours ", 3600 * SEC },
	{ " d day days ", 86400 * SEC },
	{ 0 },
};

static const char *skip_spaces(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

static bool scan_integer(const char **text, uint64_t *ret)
{
	const char *start = skip_spaces(*text);
	if (!isdigit((unsigned char)*start))
		return false;
	char *end;
	errno = 0;
	*ret = strtoull(start, &end, strncasecmp(start, "0x", 2) ? 10 : 16);
	*text = skip_spaces(end);
	return !errno;
}

/* A decimal number and its unit. The digits are read here because strtod follows the locale. */
static bool scan_quantity(const char **text, const struct unit *units, uint64_t *ret)
{
	const char *next = skip_spaces(*text);
	long double value = 0, divisor = 1;
	int digits = 0;
	for (bool point = false; isdigit((unsigned char)*next) || (*next == '.' && !point);
	     next++) {
		if (*next == '.') {
			point = true;
			continue;
		}
		value = value * 10 + (*next - '0');
		divisor *= point ? 10 : 1;
		digits++;
	}
	char name[16] = " ";
	size_t size = 1;
	for (next = skip_spaces(next); isalpha((unsigned char)*next) || *next & 0x80; next++)
		if (size < sizeof(name) - 2)
			name[size++] = (char)tolower((unsigned char)*next);
	name[size] = ' ';
	*text = skip_spaces(next);
	while (units->names && !strstr(units->names, name))
		units++;
	/* In "1 30s" the first number lacks a unit. */
	if (!digits || digits > 30 || !units->names || (size == 1 && **text))
		return false;
	value = value * units->factor / divisor + 0.5L;
	if (value >= (long double)INT64_MAX)
		return false;
	*ret = (uint64_t)value;
	return true;
}

struct tracer_error *parse_number(const char *text, uint64_t *ret)
{
	const char *next = text;
	uint64_t number;
	if (!scan_integer(&next, &number) || *next)
		return tracer_error_create(-EINVAL, "'%s' is not a whole number", text);
	*ret = number;
	return NULL;
}

struct tracer_error *parse_size(const char *text, uint64_t *ret)
{
	const char *next = text;
	uint64_t size;
	if (!scan_quantity(&next, size_units, &size) || *next)
		return tracer_error_create(-EINVAL, "'%s' is not a size such as 64k or 1.5G", text);
	*ret = size;
	return NULL;
}

struct tracer_error *parse_duration(const char *text, uint64_t *ret)
{
	const char *next = text;
	uint64_t total = 0;
	do {
		uint64_t part;
		if (!scan_quantity(&next, duration_units, &part) || part > INT64_MAX - total)
			return tracer_error_create(
				-EINVAL, "'%s' is not a duration such as 250ms, 5s or 1h30m", text);
		total += part;
	} while (*next);
	*ret = total;
	return NULL;
}

struct tracer_error *parse_ranges(const char *text,
				  struct tracer_error *(*fn)(void *arg, uint32_t number), void *arg)
{
	const char *next = text;
	uint64_t first, last, count = 0;
	while (scan_integer(&next, &first)) {
		last = first;
		if (*next == '-' && (next++, !scan_integer(&next, &last)))
			break;
		if (last < first || last > INT32_MAX || (*next && *next != ','))
			break;
		count += last - first + 1;
		if (count > RANGE_LIMIT)
			return tracer_error_create(-EINVAL, "'%s' lists more than %d numbers", text,
						   RANGE_LIMIT);
		for (; first <= last; first++)
			TRY(fn(arg, (uint32_t)first));
		if (!*next++)
			return NULL;
	}
	return tracer_error_create(-EINVAL, "'%s' is not a list of numbers such as 1,3,8-11", text);
}
