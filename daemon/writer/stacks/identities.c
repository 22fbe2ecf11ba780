#include "writer/stacks/identities.h"

#include <sys/mman.h>

#include "symbols/inspection.h"

#define SWEEP_INTERVAL_NS (10 * SEC)
#define SEEN_LIMIT 16384
/* No file has this generation, so none gives names to the mapping. */
#define OVERWRITTEN 1

static struct known_id identities_build_id(struct identities *identities, struct object *object)
{
	scoped(buf_deinit) struct buf key = { 0 };
	identity_put(&key, object);
	uint32_t id = intern_find(&identities->seen, key.data, key.size);
	if (id && id < identities->ids.count)
		return identities->ids.items[id];
	struct known_id known = { 0 };
	struct bytes found;
	if (!inspector_build_id(identities->inspector, object, &found))
		return known;
	known.size = (uint32_t)found.size;
	memcpy(known.bytes, found.data, found.size);
	id = intern_add(&identities->seen, key.data, key.size);
	if (id && vec_ensure(&identities->ids, id + 1))
		identities->ids.items[id] = known;
	return known;
}

/* Asking the collector takes three switches, too many for each of an attach's mappings. */
static const struct file_stamp *stamp_after(struct identities *identities, struct object *object,
					    uint64_t time)
{
	struct file_stamp *stamp = &identities->stamps[hash_number(object->inode) % STAMP_COUNT];
	if (stamp->device == object->device && stamp->inode == object->inode &&
	    stamp->asked_ns > time)
		return stamp;
	uint64_t asked = now_ns();
	scoped_fd fd = remote_finder_open(&identities->files, object);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return NULL;
	*stamp = (struct file_stamp){ object->device, object->inode, file_generation(&status),
				      asked };
	return stamp;
}

/* Whether the file can be opened, and still holds what was mapped at that time. */
static bool identities_stamp(struct identities *identities, struct object *object, uint64_t time)
{
	const struct file_stamp *stamp = stamp_after(identities, object, time);
	if (!stamp)
		return false;
	/* In this order, a delay between the two clocks cannot put the mapping before its file. */
	uint64_t age = now_ns() - time;
	uint64_t now = clock_ns(CLOCK_REALTIME), changed = stamp->changed;
	/* A time in the future is some other machine's. */
	bool overwritten = changed > now - age && changed <= now;
	object->generation = overwritten ? OVERWRITTEN : changed;
	return !overwritten;
}

void identities_complete(struct identities *identities, struct tracer_event *event)
{
	struct event_mapping *mapping = &event->mapping;
	struct bytes path = event_bytes(event, mapping->path);
	if (!(mapping->prot & PROT_EXEC) || event_bytes(event, mapping->build_id).size)
		return;
	if (bytes_equal(path, bytes_of_string(VDSO_OBJECT)) && vdso_is_32bit(mapping->start))
		path = bytes_of_string(VDSO32_OBJECT);
	struct object *object = object_create(path, bytes_of_string(""));
	if (!object)
		return;
	object->device = mapping->device;
	object->inode = mapping->inode;
	struct known_id known = { 0 };
	if (path_has_file(object->path) &&
	    (!object->inode || identities_stamp(identities, object, event->time)))
		known = identities_build_id(identities, object);
	mapping->generation = known.size ? 0 : object->generation;
	object_put(object);

	struct buf *heap = &identities->heap;
	heap->size = 0;
	if (!buf_reserve(heap, path.size + known.size + 1))
		return;
	mapping->path = field_append(heap, path);
	mapping->build_id = field_append(heap, (struct bytes){ known.bytes, known.size });
	event->heap = heap->data;
}

static void identities_keep_once(struct identities *identities, struct map *kept,
				 const struct object *object)
{
	if (!map_find(kept, (uintptr_t)object) && map_insert(kept, (uintptr_t)object))
		remote_finder_tell(&identities->files, FILE_KEEP, object);
}

static void identities_keep(struct identities *identities, struct map *kept,
			    const struct process *process)
{
	bool generates_code = false;
	for (const struct mapping *mapping = process_next_mapping(process, 0); mapping;
	     mapping = process_next_mapping(process, mapping->end)) {
		if (!(mapping->prot & PROT_EXEC))
			continue;
		if (path_is_anonymous(mapping->object->path))
			generates_code = true;
		else
			identities_keep_once(identities, kept, mapping->object);
	}
	struct object *perf_map = generates_code ? perf_map_object(process->pid) : NULL;
	if (perf_map)
		remote_finder_tell(&identities->files, FILE_KEEP, perf_map);
	object_put(perf_map);
}

static void identities_forget(struct identities *identities)
{
	intern_deinit(&identities->seen);
	identities->seen = (struct intern){ 0 };
	vec_deinit(&identities->ids);
}

void identities_sweep(struct identities *identities, const struct model *model)
{
	uint64_t now = now_ns();
	if (!identities->swept_ns)
		identities->swept_ns = now;
	if (now - identities->swept_ns < SWEEP_INTERVAL_NS)
		return;
	identities->swept_ns = now;
	scoped(map_deinit) struct map kept = { 0 };
	map_for_each(&model->processes, entry)
		identities_keep(identities, &kept, entry->pointer);
	remote_finder_tell(&identities->files, FILE_SWEEP, NULL);
	if (intern_count(&identities->seen) > SEEN_LIMIT)
		identities_forget(identities);
}

void identities_deinit(struct identities *identities)
{
	identities_forget(identities);
	buf_deinit(&identities->heap);
}
