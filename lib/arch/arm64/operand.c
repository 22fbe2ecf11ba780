/* The assembler's operands: 5, x0, [x1], [sp, 60]. */
#include "arch/arm64/parts.h"
#include "base/util.h"

#define SAVED_SP 31

/* Gives its end, or NULL. */
static const char *register_parse(const char *text, struct operand *ret)
{
	ret->has_register = true;
	if (!strncmp(text, "sp", 2)) {
		ret->saved_index = SAVED_SP;
		return text + 2;
	}
	if (*text != 'x' && *text != 'w')
		return NULL;
	char *end;
	unsigned long number = strtoul(text + 1, &end, 10);
	ret->saved_index = (uint8_t)number;
	return end > text + 1 && number < SAVED_SP ? end : NULL;
}

static const char *number_parse(const char *text, struct operand *ret)
{
	char *end;
	text += strspn(text, " #");
	ret->offset = strtoll(text, &end, 0);
	return end > text ? end : NULL;
}

bool arm64_parse_operand(const char *text, struct operand *ret)
{
	ret->in_memory = *text == '[';
	const char *rest = ret->in_memory || strchr("xws", *text)
				   ? register_parse(text + ret->in_memory, ret)
				   : number_parse(text, ret);
	if (rest && ret->in_memory && *rest == ',')
		rest = number_parse(rest + 1, ret);
	return rest && !strcmp(rest, ret->in_memory ? "]" : "");
}
