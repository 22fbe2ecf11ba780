#include "writer/stacks/problems.h"

#define PROBLEM_LIMIT 20

void problems_add(void *arg, const char *text)
{
	struct problems *problems = arg;
	pthread_mutex_lock(&problems->lock);
	if (intern_count(&problems->texts) >= PROBLEM_LIMIT)
		text = "more files could not be read; `report flat --by object` shows which matter";
	intern_add(&problems->texts, text, strlen(text));
	pthread_mutex_unlock(&problems->lock);
}

void problems_tell(struct problems *problems, struct writer *writer)
{
	for (;;) {
		pthread_mutex_lock(&problems->lock);
		bool more = problems->told < intern_count(&problems->texts);
		struct bytes text = intern_get(&problems->texts, more ? ++problems->told : 0);
		pthread_mutex_unlock(&problems->lock);
		if (!more)
			return;
		writer_warn(writer, "%s", (const char *)text.data);
	}
}
