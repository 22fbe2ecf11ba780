#include "text/suggest.h"

#include <ctype.h>

#include "base/util.h"
#include "text/safe.h"

#define LONGEST_NAME 64

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours each count one. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
	unsigned char table[LONGEST_NAME + 1][LONGEST_NAME + 1];
	for (size_t i = 0; i <= a_size; i++) {
		for (size_t j = 0; j <= b_size; j++) {
			if (!i || !j) {
				table[i][j] = (unsigned char)(i + j);
				continue;
			}
			int best = MIN(table[i - 1][j], table[i][j - 1]) + 1;
			best = MIN(best, table[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, table[i - 2][j - 2] + 1);
			table[i][j] = (unsigned char)best;
		}
	}
	return table[a_size][b_size];
}

void suggestion_offer(struct suggestion *suggestion, const char *name)
{
	size_t typed_size = strlen(suggestion->typed), size = strlen(name);
	size_t limit = 1 + typed_size / 4, distance = SIZE_MAX;
	if (typed_size <= LONGEST_NAME && size <= LONGEST_NAME)
		distance = edit_distance(suggestion->typed, typed_size, name, size);
	/* A part of a name suggests it too, behind any near miss. */
	if (distance > limit && typed_size > 2 && strcasestr(name, suggestion->typed))
		distance = limit + size;
	else if (distance > limit)
		return;
	if (!suggestion->best || distance < suggestion->distance) {
		suggestion->best = name;
		suggestion->distance = distance;
	}
}

struct tracer_error *suggestion_error(const struct suggestion *suggestion, const char *what)
{
	if (!suggestion->best)
		return tracer_error_create(-EINVAL, "no %s '%s'", what, suggestion->typed);
	return tracer_error_create(-EINVAL, "no %s '%s'; did you mean '%s'?", what,
				   suggestion->typed, suggestion->best);
}

struct tracer_error *choice_find(const char *what, const char *word, const char *const *names,
				 size_t *ret)
{
	scoped(buf_deinit) struct buf list = { 0 };
	for (size_t i = 0; names[i]; i++) {
		if (!strcasecmp(word, names[i])) {
			*ret = i;
			return NULL;
		}
		buf_printf(&list, "%s%s", i ? ", " : "", names[i]);
	}
	return tracer_error_create(-EINVAL, "%s takes one of %s; not '%s'", what,
				   text_string(&list), word);
}
