#include "writer/stacks/kernel_redactor.h"

#include "base/shortage.h"
#include "base/util.h"
#include "symbols/finder.h"

struct relay {
	frame_described_fn *described;
	void *receiver;
};

static void relay_name_only(void *arg, size_t index, const struct frame_description *description)
{
	const struct relay *relay = arg;
	struct frame_description bare = { .names = description->names,
					  .name_count = description->name_count };
	relay->described(relay->receiver, index, &bare);
}

static void redactor_describe(struct namer *namer, struct object *object,
			      const struct frame_key *keys, size_t count,
			      frame_described_fn *described, void *receiver)
{
	struct kernel_redactor *redactor = (struct kernel_redactor *)namer;
	if (strcmp(object->path, KERNEL_OBJECT) != 0) {
		redactor->inner->describe(redactor->inner, object, keys, count, described,
					  receiver);
		return;
	}
	scoped_free struct frame_key *real = shortage_if_null(calloc(count, sizeof(*real)));
	if (!real)
		return;
	pthread_mutex_lock(&redactor->lock);
	for (size_t i = 0; i < count; i++) {
		uint64_t index = keys[i].offset - 1;
		if (index < redactor->addresses.count)
			real[i] = (struct frame_key){ redactor->addresses.items[index],
						      keys[i].flags };
	}
	pthread_mutex_unlock(&redactor->lock);
	struct relay relay = { described, receiver };
	redactor->inner->describe(redactor->inner, object, real, count, relay_name_only, &relay);
}

uint64_t kernel_redactor_hide(struct kernel_redactor *redactor, uint64_t address)
{
	struct map_entry *entry = map_insert(&redactor->numbers, address);
	if (!entry || entry->value)
		return entry ? entry->value : 0;
	pthread_mutex_lock(&redactor->lock);
	if (vec_push(&redactor->addresses, address))
		entry->value = redactor->addresses.count;
	pthread_mutex_unlock(&redactor->lock);
	return entry->value;
}

void kernel_redactor_init(struct kernel_redactor *redactor, struct namer *inner)
{
	*redactor = (struct kernel_redactor){ .namer = { redactor_describe },
					      .inner = inner,
					      .lock = PTHREAD_MUTEX_INITIALIZER };
}

void kernel_redactor_deinit(struct kernel_redactor *redactor)
{
	map_deinit(&redactor->numbers);
	vec_deinit(&redactor->addresses);
}
