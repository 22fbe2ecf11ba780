#include "record/named.h"

#include <pwd.h>
#include <signal.h>

#include "base/io.h"
#include "base/parse.h"
#include "record/progress.h"
#include "text/units.h"

#define COPY_BLOCK_SIZE (256 * KIB)

const struct option_spec named_options[] = {
	{ "output", 'o', OPTION_STRING, "FILE", "where the ring's trace goes; - is stdout", 0 },
	{ "user", 0, OPTION_STRING, "USER", "for root: whose recording, if several have the name",
	  0 },
	{ 0 },
};

const char *named_name(const json_t *options)
{
	return json_string_value(json_array_get(json_object_get(options, "arguments"), 0));
}

int named_run(const struct usage *usage, int argc, char **argv,
	      struct tracer_error *(*act)(const json_t *options))
{
	int status;
	scoped_json *options = options_parse(usage, argc, argv, NULL, &status);
	if (!options)
		return status;
	if (json_array_size(json_object_get(options, "arguments")) != 1)
		return cli_usage_error(usage->command,
				       tracer_error_create(-EINVAL, "name one recording; "
								    "`tracectl list` shows them"));
	signal(SIGXFSZ, SIG_IGN);
	struct tracer_error *err = act(options);
	return err ? cli_fail(err) : EXIT_SUCCESS;
}

static char unfinished_file[PATH_MAX];

static void remove_unfinished_file(int number)
{
	unlink(unfinished_file);
	signal(number, SIG_DFL);
	raise(number);
}

struct tracer_error *named_open(struct output *output, const char *path)
{
	TRY(output_open(output, path));
	snprintf(unfinished_file, sizeof(unfinished_file), "%s", output->temporary ?: "");
	signal(SIGINT, remove_unfinished_file);
	signal(SIGTERM, remove_unfinished_file);
	return NULL;
}

static struct tracer_error *find_user(const char *user, uint64_t *ret)
{
	const struct passwd *entry = getpwnam(user);
	if (entry) {
		*ret = entry->pw_uid;
		return NULL;
	}
	struct tracer_error *err = parse_number(user, ret);
	if (!err && *ret < UINT32_MAX)
		return NULL;
	tracer_error_destroy(err);
	return tracer_error_create(-ENOENT, "there is no user %s; `tracectl list` shows owners",
				   user);
}

struct tracer_error *named_request(struct message *request, const char *type, const json_t *options)
{
	TRY(message_init(request, type,
			 json_pack("{s:o}", "name", message_text(named_name(options), NAME_MAX))));
	const char *user = option_string(options, "user", NULL);
	uint64_t uid = 0;
	if (user)
		TRY(find_user(user, &uid));
	if (user && json_object_set_new(request->body, "uid", json_integer((json_int_t)uid)))
		return tracer_error_nomem();
	return NULL;
}

/* By offset: the descriptor's position is shared with the daemon and with other clients. */
static struct tracer_error *copy_trace(int from, const struct output *output, uint64_t *ret)
{
	scoped_free char *block = malloc(COPY_BLOCK_SIZE);
	if (!block)
		return tracer_error_nomem();
	off_t size = 0;
	for (ssize_t got; (got = pread(from, block, COPY_BLOCK_SIZE, size)); size += got) {
		int errnum = got < 0 ? errno : write_all(output->fd, block, (size_t)got);
		if (errnum)
			return tracer_error_create(
				-errnum,
				"cannot write to %s: %s; the daemon still has the "
				"trace, so try another -o",
				output_name(output), strerror(errnum));
	}
	*ret = (uint64_t)size;
	return NULL;
}

struct tracer_error *named_save(struct output *output, int fd, uint64_t size)
{
	if (fd >= 0)
		TRY(copy_trace(fd, output, &size));
	TRY(output_commit(output));
	progress_say("Wrote %s: %s.", output_name(output), human_size(size).text);
	output_print_hint(output);
	return NULL;
}
