/*
 * libtracer-preload: records the parts of a program that matter. See libtracer-preload(3).
 * Link with -ltracer-preload. Any thread may call these. They leave errno alone, and a failure to
 * record never stops the program.
 */
#ifndef TRACER_PRELOAD_H
#define TRACER_PRELOAD_H

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Turns recording on until the matching tracer_stop(); pairs may nest or overlap. Unless `tracectl
 * record` ran the program, the first call starts a recording, whose file is finished at exit.
 * Returns 0, or -1 if there is no recording.
 */
int tracer_start(void);
void tracer_stop(void);

/* Puts the first 512 bytes of the text in every recording of this thread. Async-signal-safe. */
void tracer_mark(const char *text);

#ifdef __cplusplus
}
#endif

#endif
