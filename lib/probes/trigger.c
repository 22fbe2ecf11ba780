#include "probes/trigger.h"

#include <ctype.h>

#include "base/bytes.h"
#include "base/parse.h"
#include "base/util.h"
#include "syscall/selection.h"

static const char *const prefixes[] = {
	[TRIGGER_CALL] = "call:",
	[TRIGGER_SYSCALL] = "syscall:",
	[TRIGGER_MARK] = "mark:",
	[TRIGGER_REQUEST] = "request:",
};

static void name_set(struct trigger_rule *rule, const char *start, const char *end)
{
	while (start < end && isspace((unsigned char)*start))
		start++;
	while (start < end && isspace((unsigned char)end[-1]))
		end--;
	bytes_to_string((struct bytes){ (const void *)start, (size_t)(end - start) }, rule->name,
			sizeof(rule->name));
}

static void subject_set(struct trigger_rule *rule, const char *start, const char *end)
{
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		size_t size = strlen(prefixes[i]);
		/* A second colon makes it a C++ namespace. */
		if (!strncmp(start, prefixes[i], size) && start[size] != ':') {
			rule->subject = (enum trigger_subject)i;
			name_set(rule, start + size, end);
			return;
		}
	}
	name_set(rule, start, end);
	if (!strcmp(rule->name, "mark") || !strcmp(rule->name, "tracer_mark")) {
		rule->subject = TRIGGER_MARK;
		strcpy(rule->name, "*");
	} else if (syscall_number(rule->name, false) >= 0) {
		rule->subject = TRIGGER_SYSCALL;
	}
}

struct tracer_error *trigger_parse(const char *text, struct trigger_rule *ret)
{
	if (strlen(text) >= TRIGGER_NAME_SIZE)
		return tracer_error_create(-EINVAL, "a trigger may be at most %d bytes long",
					   TRIGGER_NAME_SIZE - 1);
	struct trigger_rule rule = { .subject = TRIGGER_CALL };
	const char *sign = strrchr(text, '>');
	subject_set(&rule, text + strspn(text, " "), sign ?: text + strlen(text));
	struct tracer_error *err = sign ? parse_duration(sign + 1, &rule.longer_than_ns) : NULL;
	/* Without quotes the shell takes ">10ms" for a redirection, and leaves only the name. */
	if (!err && (!rule.name[0] || (!sign && rule.subject != TRIGGER_MARK)))
		err = tracer_error_create(-EINVAL, "expected 'FUNCTION>10ms', 'syscall:NAME>10ms', "
						   "'request:NAME>10ms' or 'mark:TEXT', in quotes");
	if (!err && rule.subject == TRIGGER_SYSCALL)
		err = syscall_select(&(struct syscall_selection){ 0 }, rule.name);
	if (err)
		return tracer_error_wrap(err, "trigger '%s'", text);
	*ret = rule;
	return NULL;
}
