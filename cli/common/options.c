/* Tables of options, parsed by getopt_long() into a JSON object, and printed as --help. */
#include <getopt.h>
#include <math.h>

#include "base/vec.h"
#include "common/command.h"
#include "text/safe.h"
#include "text/suggest.h"

#define HELP_COLUMN 28
#define WORD 1		 /* What getopt_long() gives for a word that is no option. */
#define FIRST_SPEC 0x100 /* And for the long form of the first spec. */

static const struct option_spec help_option = { "help", 'h', OPTION_FLAG, .help = "print this" };

struct parser {
	VEC(const struct option_spec *) specs;
	VEC(struct option) long_options;
	struct buf letters;
};

static void parser_deinit(struct parser *parser)
{
	vec_deinit(&parser->specs);
	vec_deinit(&parser->long_options);
	buf_deinit(&parser->letters);
}

/* Where tables share a name, the first one's spec holds. */
static bool parser_add(struct parser *parser, const struct option_spec *spec)
{
	if (!option_belongs(spec, IN_COMMAND_LINE))
		return true;
	vec_for_each(&parser->specs, known)
		if (!strcmp((*known)->name, spec->name))
			return true;
	int has_arg = spec->implied ? optional_argument : required_argument;
	if (spec->type == OPTION_FLAG)
		has_arg = no_argument;
	if (spec->letter)
		buf_printf(&parser->letters, "%c%.*s", spec->letter, has_arg, "::");
	struct option option = { spec->name, has_arg, NULL, FIRST_SPEC + (int)parser->specs.count };
	return vec_push(&parser->long_options, option) && vec_push(&parser->specs, spec);
}

static struct tracer_error *parser_init(struct parser *parser,
					const struct option_spec *const *tables)
{
	/* Words come back in their order, and a missing value as a colon. */
	text_put(&parser->letters, "-:");
	bool ok = true;
	for (; tables && *tables; tables++)
		for (const struct option_spec *spec = *tables; spec->name; spec++)
			ok &= parser_add(parser, spec);
	ok = ok && parser_add(parser, &help_option) &&
	     vec_push(&parser->long_options, (struct option){ 0 });
	optind = opterr = 0;
	return ok && !parser->letters.failed ? NULL : tracer_error_nomem();
}

static int parser_next(struct parser *parser, int argc, char **argv)
{
	return getopt_long(argc, argv, text_string(&parser->letters), parser->long_options.items,
			   NULL);
}

static const struct option_spec *parser_spec(const struct parser *parser, int code)
{
	for (size_t i = 0; code && i < parser->specs.count; i++)
		if (code == FIRST_SPEC + (int)i || code == parser->specs.items[i]->letter)
			return parser->specs.items[i];
	return NULL;
}

static struct tracer_error *parser_mistake(struct parser *parser, const char *word)
{
	const struct option_spec *spec = parser_spec(parser, optopt);
	if (spec && spec->type == OPTION_FLAG)
		return tracer_error_create(-EINVAL, "--%s takes no value", spec->name);
	if (spec)
		return tracer_error_create(-EINVAL, "%s needs a value: %s", word, spec->argument);
	if (optopt)
		return tracer_error_create(-EINVAL, "no option '-%c'", optopt);

	scoped_free char *name = strndup(word + 2, strcspn(word + 2, "="));
	if (!name)
		return tracer_error_nomem();
	struct suggestion suggestion = { .typed = name };
	vec_for_each(&parser->specs, known)
		suggestion_offer(&suggestion, (*known)->name);
	if (!suggestion.best)
		return tracer_error_create(-EINVAL, "no option '--%s'", name);
	return tracer_error_create(-EINVAL, "no option '--%s'; did you mean '--%s'?", name,
				   suggestion.best);
}

static struct tracer_error *array_append(json_t *array, json_t *value)
{
	return json_array_append_new(array, value) ? tracer_error_nomem() : NULL;
}

static struct tracer_error *parser_run(struct parser *parser, int argc, char **argv, char ***rest,
				       json_t *options)
{
	json_t *arguments = json_object_get(options, "arguments");
	int parsed = 1;
	for (int code; (code = parser_next(parser, argc, argv)) != -1; parsed = optind) {
		if (code == WORD) {
			TRY(array_append(arguments, json_string_nocheck(optarg)));
			continue;
		}
		const struct option_spec *spec = parser_spec(parser, code);
		if (!spec)
			return parser_mistake(parser, argv[optind - 1]);
		struct tracer_error *err = option_store(options, spec, optarg ?: spec->implied);
		if (err)
			return tracer_error_wrap(err, "--%s", spec->name);
		TRY(option_check(spec, json_object_get(options, option_key(spec).text),
				 option_label(spec, IN_COMMAND_LINE).text));
	}
	/* Only "--" ends the options before the words do. */
	if (rest)
		*rest = parsed < argc ? argv + parsed + 1 : NULL;
	for (int i = parsed + 1; !rest && i < argc; i++)
		TRY(array_append(arguments, json_string_nocheck(argv[i])));
	return NULL;
}

static void option_print(const struct option_spec *spec)
{
	int width = spec->letter ? printf("  -%c, ", spec->letter) : printf("      ");
	width += printf("--%s", spec->name);
	if (spec->type != OPTION_FLAG)
		width += printf(spec->implied ? "[=%s]" : " %s", spec->argument);
	if (width + 2 > HELP_COLUMN) {
		putchar('\n');
		width = 0;
	}
	printf("%*s%s", HELP_COLUMN - width, "", spec->help);
	if (spec->fallback)
		printf(" (%s)", option_format(spec, spec->fallback).text);
	putchar('\n');
}

static void usage_print(const struct usage *usage, struct parser *parser)
{
	printf("Usage: tracectl %s %s\n\n%s\n\nOptions:\n", usage->command, usage->synopsis ?: "",
	       usage->about);
	vec_for_each(&parser->specs, spec)
		option_print(*spec);
	if (usage->examples)
		printf("\nExamples:\n%s", usage->examples);
}

json_t *options_parse(const struct usage *usage, int argc, char **argv, char ***rest, int *status)
{
	scoped(parser_deinit) struct parser parser = { 0 };
	scoped_json *options = json_pack("{s[]}", "arguments");
	struct tracer_error *err =
		options ? parser_init(&parser, usage->tables) : tracer_error_nomem();
	if (!err)
		err = parser_run(&parser, argc, argv, rest, options);
	if (err) {
		*status = cli_usage_error(usage->command, err);
		return NULL;
	}
	if (option_given(options, "help")) {
		usage_print(usage, &parser);
		*status = 0;
		return NULL;
	}
	return take_ptr(options);
}

const char *options_first_argument(const struct option_spec *const *tables, int argc, char **argv)
{
	scoped(parser_deinit) struct parser parser = { 0 };
	struct tracer_error *err = parser_init(&parser, tables);
	for (int code; !err && (code = parser_next(&parser, argc, argv)) != -1;)
		if (code == WORD)
			return optarg;
	tracer_error_destroy(err);
	return NULL;
}

struct tracer_error *option_percent(const json_t *options, const char *key, double *ret)
{
	const char *text = option_string(options, key, NULL);
	if (!text)
		return NULL;
	char *end;
	double percent = strtod(text, &end);
	if (end == text || end[strspn(end, " %")] || !isfinite(percent) || percent < 0)
		return tracer_error_create(-EINVAL, "'%s' is no percentage, such as 2.5", text);
	*ret = percent;
	return NULL;
}
