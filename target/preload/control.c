/* tracer_start(), tracer_stop(), tracer_mark() and TRACER_AUTOSTART. */
#include <pthread.h>
#include <string.h>

#include "preload.h"
#include "tracer_preload.h"

static pthread_once_t recording_once = PTHREAD_ONCE_INIT;
static bool recorded;
/* The tracectl that this library ran, and the process whose exit ends its recording. */
static pid_t recorder, owner;

/* The variable holds "OWNER RECORDER" if an autostart set it, which an exec thus does not undo. */
static bool recording_inherit(void)
{
	const char *inherited = secure_getenv(RECORDING_VARIABLE);
	if (!inherited || !*inherited)
		return false;
	char *rest;
	owner = (pid_t)strtol(inherited, &rest, 10);
	recorder = (pid_t)strtol(rest, NULL, 10);
	recorded = true;
	return true;
}

static void recording_begin(bool paused)
{
	int cancel_state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	owner = getpid();
	recorder = recorder_start(paused);
	pthread_setcancelstate(cancel_state, NULL);
	recorded = recorder != 0;
}

static void recording_begin_paused(void)
{
	if (!recorded)
		recording_begin(true);
}

static void recording_autostart(void)
{
	recording_begin(false);
	/* Children are in this recording, or would only fail to start their own as this did. */
	char value[32];
	snprintf(value, sizeof(value), "%d %d", owner, recorder);
	if (recorded)
		setenv(RECORDING_VARIABLE, value, true);
	else
		setenv("TRACER_AUTOSTART", "0", true); /* unsetenv() would part auxv from envp. */
}

__attribute__((constructor)) static void library_load(void)
{
	KEEP_ERRNO;
	const char *autostart = secure_getenv("TRACER_AUTOSTART");
	if (!recording_inherit() && autostart && *autostart && strcmp(autostart, "0") != 0)
		pthread_once(&recording_once, recording_autostart);
}

__attribute__((destructor)) static void library_unload(void)
{
	int cancel_state;
	if (recorder <= 0 || owner != getpid())
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	recorder_finish(recorder);
	pthread_setcancelstate(cancel_state, NULL);
}

EXPORT int tracer_start(void)
{
	KEEP_ERRNO;
	pthread_once(&recording_once, recording_begin_paused);
	control_call(CONTROL_START, 0, 0);
	return recorded ? 0 : -1;
}

EXPORT void tracer_stop(void)
{
	control_call(CONTROL_STOP, 0, 0);
}

EXPORT void tracer_mark(const char *text)
{
	/* Measuring it also brings its pages in, without which BPF could not read them. */
	control_call(CONTROL_MARK, (uintptr_t)text, text ? strnlen(text, CONTROL_TEXT_LIMIT) : 0);
}
