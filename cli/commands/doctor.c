/*
 * tracectl doctor: finds out what can be recorded by recording it, briefly, from a command that
 * does nothing. Each refusal already names its cause and cure.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "common/command.h"
#include "common/spawn.h"
#include "common/terminal.h"
#include "control/client.h"
#include "text/safe.h"

#define SELF "/proc/self/exe"
#define TRIAL_WORD_LIMIT 4

struct trial {
	const char *name;
	const char *about;
	const char *words[TRIAL_WORD_LIMIT]; /* record's options; "-e NAME" if there are none. */
};

/* Nothing works if the first does not. */
static const struct trial trials[] = {
	{ "mmap", "processes and their mappings", { 0 } },
	{ "cpu", "CPU samples with stacks", { 0 } },
	{ "syscalls", "system calls", { 0 } },
	{ "sched", "scheduling and waits", { 0 } },
	{ "faults", "page faults", { 0 } },
	{ "cycles", "hardware counters", { 0 } },
	{ "tracepoints", "kernel tracepoints", { "-e", "sched:sched_process_exit" } },
	{ "call", "function calls", { "-e", "mmap", "--call", "exit@libc" } },
	{ "watch", "writes to a variable", { "-e", "mmap", "--watch", "0x1000" } },
	{ "heap", "allocations", { 0 } },
	{ "memory", "sampled memory accesses", { 0 } },
	{ "insn", "exact instructions, in software", { "-e", "insn", "--max-insns", "1000" } },
	{ "pt", "exact branches, by Intel PT", { 0 } },
};

/* Gives record's exit status as wait(2) does, with its messages in the descriptor. */
static struct tracer_error *trial_run(const struct trial *trial, int messages, int *ret)
{
	const char *argv[TRIAL_WORD_LIMIT + 10] = {
		"tracectl", "--socket", cli_socket_path(), "record", "-o", "-",
	};
	size_t count = 6;
	if (!trial->words[0]) {
		argv[count++] = "-e";
		argv[count++] = trial->name;
	}
	for (size_t i = 0; i < TRIAL_WORD_LIMIT && trial->words[i]; i++)
		argv[count++] = trial->words[i];
	argv[count++] = "--";
	argv[count++] = "/bin/true";

	pid_t child;
	int streams[] = { STREAM_KEPT, STREAM_NULL, messages };
	int failure = spawn_with_streams(SELF, (char **)argv, streams, &child);
	if (failure || waitpid(child, ret, 0) < 0)
		return tracer_error_create(failure ?: errno, "run tracectl record");
	return NULL;
}

/* The last of tracectl's errors and warnings, without its label; or "". */
static const char *last_complaint(char *messages)
{
	const char *label = "tracectl: ", *last = "";
	for (char *line; (line = strsep(&messages, "\n"));)
		if (!strncmp(line, label, strlen(label)))
			last = line + strlen(label);
	return last;
}

static struct tracer_error *row_add(json_t *rows, const char *name, const char *about, bool works,
				    const char *detail)
{
	json_t *row = json_pack("{s:s, s:s, s:b, s:o}", "name", name, "about", about, "works",
				works, "detail", message_text(detail, 4 * KIB));
	if (json_array_append_new(rows, row))
		return tracer_error_nomem();
	return NULL;
}

static struct tracer_error *trial_add(json_t *rows, const struct trial *trial, bool *works)
{
	scoped_fd messages = memfd_create("messages", MFD_CLOEXEC);
	if (messages < 0)
		return tracer_error_create(errno, "create a file in memory");
	int status = 0;
	TRY(trial_run(trial, messages, &status));
	char text[16 * KIB] = "";
	if (pread(messages, text, sizeof(text) - 1, 0) < 0)
		return tracer_error_create(errno, "read what record said");
	*works = !status;
	const char *detail = last_complaint(text);
	return row_add(rows, trial->name, trial->about, *works,
		       *detail || *works ? detail : "the trial ended without saying why");
}

static struct tracer_error *daemon_add(json_t *rows)
{
	scoped_fd socket = -1;
	struct tracer_error *err = client_connect(cli_socket_path(), &socket);
	scoped(buf_deinit) struct buf detail = { 0 };
	if (err)
		text_put(&detail, tracer_error_message(err));
	if (err && tracer_error_errno(err) == ENOENT && !geteuid())
		text_put(&detail, " (as root you need it only for --detach)");
	tracer_error_destroy(err);
	return row_add(rows, "daemon", "the service, for other users and background recordings",
		       socket >= 0, text_string(&detail));
}

static void row_print(const json_t *row)
{
	bool works = json_is_true(json_object_get(row, "works"));
	printf("%s%-4s%s %-12s %s\n", terminal_style(stdout, works ? STYLE_GREEN : STYLE_RED),
	       works ? "yes" : "no", terminal_style(stdout, STYLE_PLAIN),
	       option_string(row, "name", ""), option_string(row, "about", ""));
	scoped(buf_deinit) struct buf detail = { 0 };
	text_put_terminal(&detail, bytes_of_string(option_string(row, "detail", "")));
	if (detail.size)
		printf("%18s%s\n", "", text_string(&detail));
	fflush(stdout);
}

static struct tracer_error *examine(json_t *rows, bool print, bool *can_record)
{
	TRY(daemon_add(rows));
	if (print)
		row_print(json_array_get(rows, 0));
	for (size_t i = 0; i < ARRAY_SIZE(trials) && (!i || *can_record); i++) {
		bool works = false;
		TRY(trial_add(rows, &trials[i], &works));
		*can_record |= works;
		if (print)
			row_print(json_array_get(rows, i + 1));
	}
	return NULL;
}

static int doctor_run(int argc, char **argv)
{
	static const struct option_spec specs[] = {
		{ "json", 0, OPTION_FLAG, NULL, "print one JSON object", 0 },
		{ 0 },
	};
	const struct usage usage = {
		.command = "doctor",
		.synopsis = "[--json]",
		.about = "Tries each kind of recording as you, and says why any of them fails.",
		.examples = "  tracectl doctor\n  sudo tracectl doctor --json\n",
		.tables = (const struct option_spec *const[]){ specs, NULL },
	};
	int status;
	scoped_json *options = options_parse(&usage, argc, argv, NULL, &status);
	if (!options)
		return status;
	if (json_array_size(json_object_get(options, "arguments")))
		return cli_usage_error("doctor", tracer_error_create(-EINVAL, "it takes no words"));

	signal(SIGCHLD, SIG_DFL); /* If it came ignored, the trials would leave no status. */
	struct utsname system;
	uname(&system);
	bool as_json = option_given(options, "json"), can_record = false;
	if (!as_json)
		printf("What user %u can record on Linux %s:\n\n", geteuid(), system.release);
	scoped_json *result = json_pack("{s:s, s:[]}", "kernel", system.release, "rows");
	struct tracer_error *err = examine(json_object_get(result, "rows"), !as_json, &can_record);
	if (err)
		return cli_fail(err);
	if (as_json && !json_dumpf(result, stdout, JSON_COMPACT))
		putchar('\n');
	else if (!can_record)
		puts("\nEvery other kind of recording needs this one.");
	return can_record ? 0 : EXIT_FAILURE;
}

static const struct command doctor_command = {
	.name = "doctor",
	.summary = "say what can be recorded here, and what to do about the rest",
	.run = doctor_run,
};
REGISTER(commands, doctor_command);
