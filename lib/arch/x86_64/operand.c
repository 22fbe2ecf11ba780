/* AT&T's operands: $5, %eax, -8(%rbp), 16+name(%rip). */
#include "arch/x86_64/parts.h"
#include "base/util.h"

#define SAVED_IP 16

/* In the order of struct pt_regs, each with the names of its lower parts. */
static const char *const register_names[][4] = {
	{ "r15", "r15d", "r15w", "r15b" },    { "r14", "r14d", "r14w", "r14b" },
	{ "r13", "r13d", "r13w", "r13b" },    { "r12", "r12d", "r12w", "r12b" },
	{ "rbp", "ebp", "bp", "bpl" },	      { "rbx", "ebx", "bx", "bl" },
	{ "r11", "r11d", "r11w", "r11b" },    { "r10", "r10d", "r10w", "r10b" },
	{ "r9", "r9d", "r9w", "r9b" },	      { "r8", "r8d", "r8w", "r8b" },
	{ "rax", "eax", "ax", "al" },	      { "rcx", "ecx", "cx", "cl" },
	{ "rdx", "edx", "dx", "dl" },	      { "rsi", "esi", "si", "sil" },
	{ "rdi", "edi", "di", "dil" },	      [SAVED_IP] = { "rip" },
	[19] = { "rsp", "esp", "sp", "spl" },
};

static bool register_parse(const char *name, size_t size, struct operand *ret)
{
	for (size_t i = 0; i < ARRAY_SIZE(register_names); i++)
		for (size_t width = 0; width < 4 && register_names[i][width]; width++)
			if (strlen(register_names[i][width]) == size &&
			    !strncmp(register_names[i][width], name, size)) {
				ret->saved_index = (uint8_t)i;
				return ret->has_register = true;
			}
	return false;
}

/* A sum of numbers and at most one symbol. Gives its end, or NULL. */
static const char *displacement_parse(const char *text, struct operand *ret)
{
	while (*text && *text != '(') {
		char *end;
		ret->offset = (int64_t)((uint64_t)ret->offset + strtoull(text, &end, 0));
		if (end != text) {
			text = end;
			continue;
		}
		text += *text == '+';
		size_t size = strcspn(text, "+-(");
		if (!size || size >= sizeof(ret->symbol) || *ret->symbol)
			return NULL;
		memcpy(ret->symbol, text, size);
		text += size;
	}
	return text;
}

bool x86_parse_operand(const char *text, struct operand *ret)
{
	if (*text == '%')
		return register_parse(text + 1, strlen(text + 1), ret);
	const char *rest = displacement_parse(text + (*text == '$'), ret);
	if (!rest || *text == '$')
		return rest && !*rest && !*ret->symbol;
	size_t size = strlen(rest);
	ret->in_memory = true;
	return size > 3 && rest[1] == '%' && rest[size - 1] == ')' &&
	       register_parse(rest + 2, size - 3, ret) &&
	       (ret->saved_index == SAVED_IP) == (*ret->symbol != 0);
}
