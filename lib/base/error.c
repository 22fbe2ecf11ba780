#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/shortage.h"
#include "base/util.h"

struct tracer_error {
	int errnum;
	char *message;
};

static struct tracer_error out_of_memory = { ENOMEM, "out of memory" };

static bool shortage_noted;

void shortage_note(void)
{
	__atomic_store_n(&shortage_noted, true, __ATOMIC_RELAXED);
}

struct tracer_error *shortage_error(void)
{
	return __atomic_load_n(&shortage_noted, __ATOMIC_RELAXED) ? tracer_error_nomem() : NULL;
}

struct tracer_error *tracer_error_nomem(void)
{
	shortage_note();
	return &out_of_memory;
}

static struct tracer_error *error_format(int errnum, const char *cause, const char *fmt, va_list ap)
{
	char *text;
	if (vasprintf(&text, fmt, ap) < 0)
		return tracer_error_nomem();
	scoped_free char *context = text;
	scoped_free struct tracer_error *err = malloc(sizeof(*err));
	if (!err || asprintf(&err->message, "%s%s%s", context, *cause ? ": " : "", cause) < 0)
		return tracer_error_nomem();
	err->errnum = errnum;
	return take_ptr(err);
}

struct tracer_error *tracer_error_create(int errnum, const char *fmt, ...)
{
	va_list ap;
	va_start(ap, fmt);
	struct tracer_error *err =
		error_format(abs(errnum), errnum > 0 ? strerror(errnum) : "", fmt, ap);
	va_end(ap);
	return err;
}

struct tracer_error *tracer_error_wrap(struct tracer_error *cause, const char *fmt, ...)
{
	va_list ap;
	va_start(ap, fmt);
	struct tracer_error *err = error_format(cause->errnum, cause->message, fmt, ap);
	va_end(ap);
	tracer_error_destroy(cause);
	return err;
}

const char *tracer_error_message(const struct tracer_error *err)
{
	return err->message;
}

int tracer_error_errno(const struct tracer_error *err)
{
	return err->errnum;
}

void tracer_error_destroy(struct tracer_error *err)
{
	if (!err || err == &out_of_memory)
		return;
	free(err->message);
	free(err);
}
