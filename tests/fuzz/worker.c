/* Linked in place of lib/symbols/subprocess.c. */
#include <pthread.h>

#include "fuzz.h"
#include "symbols/subprocess.h"

/* An encoder's thread asks for names while the main one asks for rules. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct cursor pending;

void fuzz_set_replies(struct bytes replies)
{
	pending = cursor_of(replies);
}

struct tracer_error *subprocess_init(struct subprocess *worker, const struct subprocess_spec *spec)
{
	*worker = (struct subprocess){ .spawner_fd = -1, .fd = -1 };
	return NULL;
}

void subprocess_deinit(struct subprocess *worker)
{
}

bool subprocess_call(struct subprocess *worker, struct bytes request, struct buf *reply)
{
	static const unsigned char refusal[] = "\0no such file";
	struct bytes next = { refusal, sizeof(refusal) - 1 };
	pthread_mutex_lock(&lock);
	if (cursor_left(&pending))
		next = fuzz_take(&pending);
	pthread_mutex_unlock(&lock);
	buf_deinit(reply);
	*reply = (struct buf){ (unsigned char *)fuzz_copy(next).data, next.size, next.size };
	return next.size;
}
