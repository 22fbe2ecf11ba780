#include "writer/stacks/kernel_veil.h"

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

static void veil_describe(struct namer *namer, struct object *object, const struct frame_key *keys,
			  size_t count, frame_described_fn *described, void *receiver)
{
	struct kernel_veil *veil = (struct kernel_veil *)namer;
	if (strcmp(object->path, KERNEL_OBJECT) != 0) {
		veil->inner->describe(veil->inner, object, keys, count, described, receiver);
		return;
	}
	scoped_free struct frame_key *real = shortage_if_null(calloc(count, sizeof(*real)));
	if (!real)
		return;
	pthread_mutex_lock(&veil->lock);
	for (size_t i = 0; i < count; i++) {
		uint64_t index = keys[i].offset - 1;
		if (index < veil->addresses.count)
			real[i] = (struct frame_key){ veil->addresses.items[index], keys[i].flags };
	}
	pthread_mutex_unlock(&veil->lock);
	struct relay relay = { described, receiver };
	veil->inner->describe(veil->inner, object, real, count, relay_name_only, &relay);
}

uint64_t kernel_veil_hide(struct kernel_veil *veil, uint64_t address)
{
	struct map_entry *entry = map_insert(&veil->numbers, address);
	if (!entry || entry->value)
		return entry ? entry->value : 0;
	pthread_mutex_lock(&veil->lock);
	if (vec_push(&veil->addresses, address))
		entry->value = veil->addresses.count;
	pthread_mutex_unlock(&veil->lock);
	return entry->value;
}

void kernel_veil_init(struct kernel_veil *veil, struct namer *inner)
{
	*veil = (struct kernel_veil){ .namer = { veil_describe },
				      .inner = inner,
				      .lock = PTHREAD_MUTEX_INITIALIZER };
}

void kernel_veil_deinit(struct kernel_veil *veil)
{
	map_deinit(&veil->numbers);
	vec_deinit(&veil->addresses);
}
