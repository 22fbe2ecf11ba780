/* tracectl top: reads a recording as it is made, and redraws three tables from it. */
#include <signal.h>

#include "analysis/cpu/live.h"
#include "common/terminal.h"
#include "print/table.h"
#include "text/safe.h"
#include "text/units.h"
#include "top/recorder.h"
#include "top/screen.h"

#define DEFAULT_HEIGHT 40
#define DEFAULT_WIDTH 100
#define LINES_A_TABLE 3 /* Besides its rows: a gap, a title and a heading. */
/* Chunks come once a second, give or take; one that is a little early must not be passed over. */
#define INTERVAL_SLACK (200 * MSEC)

/* These go to `record` as they were typed. */
static const struct option_spec target_options[] = {
	{ "pid", 'p', OPTION_STRING, "LIST", "watch these processes" },
	{ "tid", 't', OPTION_STRING, "LIST", "watch these threads" },
	{ "all", 'a', OPTION_FLAG, .help = "watch the whole system" },
	{ "cgroup", 0, OPTION_STRING, "PATH", "watch a control group" },
	{ "unit", 0, OPTION_STRING, "NAME", "watch a systemd unit" },
	{ "frequency", 'F', OPTION_STRING, "HZ", "samples a second (999)" },
	{ "duration", 'd', OPTION_STRING, "TIME", "stop after this long" },
	{ 0 },
};

static const struct option_spec top_options[] = {
	{ "interval", 0, OPTION_DURATION, "TIME", "what each screen covers (1s)" },
	{ "iterations", 'n', OPTION_NUMBER, "N", "stop after N screens" },
	{ 0 },
};

static const struct usage usage = {
	"top",
	"-p PID | -t TID | -a | --cgroup PATH | --unit NAME [OPTION...]",
	"Shows the hot functions, syscalls and waits of a running target, live. q quits.",
	"  tracectl top -p 1234\n"
	"  tracectl top --unit redis-server --interval 5s\n"
	"  tracectl top -p 1234 -n 3 > top.txt\n",
	(const struct option_spec *const[]){ target_options, top_options, NULL },
};

struct top {
	struct live live;
	struct tracer_reader *reader;
	const struct recorder *recorder;
	uint64_t interval_ns, screens_left;
	bool shown;
	struct tracer_error *error;
};

static void top_deinit(struct top *top)
{
	screen_leave();
	live_deinit(&top->live);
	tracer_reader_close(top->reader);
	tracer_error_destroy(top->error);
}

static void heading_put(struct buf *out, const struct top *top, uint64_t span_ns)
{
	uint64_t lost = tracer_reader_lost(top->reader);
	buf_printf(out, "The last %s, after %s; threads: %s; ", human_duration(span_ns).text,
		   human_duration(top->live.since_ns - tracer_reader_start_ns(top->reader)).text,
		   human_count(reader_model(top->reader)->tasks.count).text);
	if (lost)
		buf_printf(out, "%s%s events lost%s", terminal_style(stdout, STYLE_RED),
			   human_count(lost).text, terminal_style(stdout, STYLE_PLAIN));
	else
		text_put(out, "nothing lost");
	text_put(out, terminal_width() ? "; q quits\n" : "\n");
}

static struct tracer_error *top_draw(struct top *top, uint64_t now)
{
	static const char *const titles[] = { "On the CPU", "In system calls", "Blocked in" };
	struct rows tables[LIVE_TABLE_COUNT] = { 0 };
	uint64_t span_ns = now - top->live.since_ns;
	struct tracer_error *err = live_take(&top->live, now, tables);

	scoped(buf_deinit) struct buf text = { 0 };
	heading_put(&text, top, span_ns);
	size_t overhead = 1 + LIVE_TABLE_COUNT * LINES_A_TABLE;
	size_t room = MAX(terminal_height() ?: DEFAULT_HEIGHT, overhead + 4) - overhead;
	size_t limits[LIVE_TABLE_COUNT] = { 0, MIN(tables[LIVE_SYSCALLS].count, room / 4),
					    MIN(tables[LIVE_WAITS].count, room / 4) };
	limits[LIVE_FUNCTIONS] = room - limits[LIVE_SYSCALLS] - limits[LIVE_WAITS];
	for (size_t i = 0; i < LIVE_TABLE_COUNT; i++) {
		buf_printf(&text, "\n%s%s%s\n%s", terminal_style(stdout, STYLE_BOLD), titles[i],
			   terminal_style(stdout, STYLE_PLAIN),
			   tables[i].count ? "" : "  nothing\n");
		table_put(&text, top->reader, &tables[i],
			  &(struct table_style){ limits[i], terminal_width() ?: DEFAULT_WIDTH, 2,
						 true });
		rows_deinit(&tables[i]);
	}
	top->shown = true;
	top->screens_left--;
	return err ?: screen_show(buf_bytes(&text));
}

static void top_on_chunk(void *arg)
{
	struct top *top = arg;
	uint64_t now = tracer_reader_end_ns(top->reader);
	if (!top->screens_left)
		return;
	if (now > top->live.since_ns &&
	    now - top->live.since_ns + INTERVAL_SLACK >= top->interval_ns)
		top->error = top_draw(top, now);
	if (top->error || !top->screens_left || !screen_wait(top->recorder->trace_fd)) {
		top->screens_left = 0;
		recorder_interrupt(top->recorder);
	}
}

static struct tracer_error *top_follow(const struct recorder *recorder, const json_t *options)
{
	scoped(top_deinit) struct top top = {
		.recorder = recorder,
		.interval_ns = MAX(option_number(options, "interval", SEC), SEC),
		.screens_left = option_number(options, "iterations", 0) ?: UINT64_MAX,
	};
	TRY(tracer_reader_open_fd(recorder->trace_fd, &top.reader));
	top.live = (struct live){ top.reader, tracer_reader_start_ns(top.reader) };
	reader_on_chunk(top.reader, top_on_chunk, &top);
	screen_enter();
	if (terminal_width())
		TRY(screen_show(bytes_of_string("Recording the first interval...\n")));
	for (;;) {
		const struct tracer_event *event;
		TRY(tracer_reader_next(top.reader, &event));
		if (!event)
			break;
		TRY(live_add(&top.live, event));
	}
	screen_leave();
	if (!top.shown && top.screens_left)
		return top_draw(&top, tracer_reader_end_ns(top.reader));
	return take_ptr(top.error);
}

static struct tracer_error *top_start(const json_t *options, struct recorder *recorder)
{
	if (json_array_size(json_object_get(options, "arguments")))
		return tracer_error_create(-EINVAL,
					   "top watches what is running already; name it with -p");
	char flags[ARRAY_SIZE(target_options)][sizeof("--frequency")],
		*words[2 * ARRAY_SIZE(target_options)];
	size_t count = 0;
	for (size_t i = 0; target_options[i].name; i++) {
		const struct option_spec *spec = &target_options[i];
		if (!option_given(options, spec->name))
			continue;
		snprintf(flags[i], sizeof(flags[i]), "--%s", spec->name);
		words[count++] = flags[i];
		if (spec->type != OPTION_FLAG)
			words[count++] = (char *)option_string(options, spec->name, "");
	}
	if (!count)
		return tracer_error_create(-EINVAL,
					   "say what to watch: -p, -t, -a, --cgroup or --unit");
	return recorder_start(recorder, words, count);
}

static const struct recorder *interruptible;

static void top_interrupt(int signal)
{
	recorder_interrupt(interruptible);
}

static int top_main(int argc, char **argv)
{
	int status;
	scoped_json *options = options_parse(&usage, argc, argv, NULL, &status);
	if (!options)
		return status;
	scoped_recorder(recorder);
	struct tracer_error *err = top_start(options, &recorder);
	if (err)
		return cli_status("top", err);

	interruptible = &recorder;
	sigaction(SIGINT,
		  &(struct sigaction){ .sa_handler = top_interrupt, .sa_flags = SA_RESTART }, NULL);
	err = top_follow(&recorder, options);
	signal(SIGINT, SIG_DFL);
	interruptible = NULL;
	/* A recorder that failed knows better than its reader why the trace ended. */
	close_if_open(&recorder.trace_fd);
	status = recorder_wait(&recorder);
	if (!status)
		return cli_status("top", err);
	tracer_error_destroy(err);
	return status;
}

static const struct command top_command = { "top", "show hot functions, syscalls and waits, live",
					    top_main };
REGISTER(commands, top_command);
