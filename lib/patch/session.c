#include "patch/session.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include "arch/arch.h"
#include "arch/patching.h"
#include "base/map.h"
#include "base/util.h"
#include "sys/memfd.h"
#include "sys/procfs.h"
#include "sys/user_ring.h"

#define TRAP_OFFSET offsetof(struct user_ring, trap)
#define NAME_SIZE 64
/* In user_ring.closed. */
enum {
	RING_OPEN,
	RING_CLOSED,
	RING_NOT_YET_OPEN
};

static const struct user_ring_shape shape = HOOK_RING_SHAPE;

static struct bytes hook_code(void)
{
	const struct patch_isa *isa = patch_isa_native();
	return (struct bytes){ isa->hook_start, (size_t)(isa->hook_end - isa->hook_start) };
}

/* Another version of Tracer may have left its own hook in a process. */
static void hook_name(const char *prefix, char ret[NAME_SIZE])
{
	uint64_t hash = 0;
	for (size_t i = 0; i < hook_code().size; i++)
		hash = hash_number(hash ^ hook_code().data[i]);
	snprintf(ret, NAME_SIZE, "%stracer-call-hook-%08x", prefix, (unsigned)hash);
}

static void ring_state_set(const struct hook_files *files, uint32_t state)
{
	(void)!pwrite(files->ring, &state, sizeof(state), offsetof(struct user_ring, closed));
}

struct tracer_error *hook_files_create(struct hook_files *files)
{
	if (getrandom(&files->id, sizeof(files->id), 0) < 0)
		return tracer_error_create(errno, "get a random number");
	TRY(user_ring_create(shape, &files->ring));
	ring_state_set(files, RING_NOT_YET_OPEN);
	unsigned char trap[TRAP_OFFSET + sizeof(uint64_t)] = { 0 };
	struct bytes empty = arch_native()->empty_function;
	memcpy(trap + TRAP_OFFSET, empty.data, empty.size);
	TRY(memfd_create_sealed("tracer-call-trap", (struct bytes){ trap, sizeof(trap) },
				&files->trap));
	char name[NAME_SIZE];
	hook_name("", name);
	return memfd_create_sealed(name, hook_code(), &files->code);
}

/* Whoever touches a page first is charged for it, and waits for it. */
void hook_files_open(const struct hook_files *files)
{
	size_t size = user_ring_size(&shape);
	void *ring = mmap(NULL, size, PROT_READ, MAP_SHARED | MAP_POPULATE, files->ring, 0);
	if (ring != MAP_FAILED)
		munmap(ring, size);
	ring_state_set(files, RING_OPEN);
}

void hook_files_retire(const struct hook_files *files)
{
	ring_state_set(files, RING_CLOSED);
	fallocate(files->ring, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, USER_RING_HEADER_SIZE,
		  (off_t)user_ring_size(&shape));
}

void hook_files_deinit(struct hook_files *files)
{
	close_if_open(&files->ring);
	close_if_open(&files->trap);
	close_if_open(&files->code);
}

static struct tracer_error *session_is_live(struct inject *inject,
					    const struct hook_session *session, bool *ret)
{
	uint8_t first = 0;
	uint32_t closed = RING_CLOSED;
	if (session->trap) {
		TRY(inject_read(inject, session->trap, &first, sizeof(first)));
		TRY(inject_read(inject, session->ring + offsetof(struct user_ring, closed), &closed,
				sizeof(closed)));
	}
	*ret = first == patch_isa_native()->breakpoint && closed != RING_CLOSED;
	return NULL;
}

static void hook_locate(struct hook *hook, uint64_t base)
{
	Elf64_Ehdr header;
	memcpy(&header, hook_code().data, sizeof(header));
	hook->base = base;
	hook->entry = base + header.e_entry;
}

static struct tracer_error *sessions_read(struct inject *inject, const struct hook_files *files,
					  struct hook *hook)
{
	hook->live = hook->own = 0;
	TRY(inject_read(inject, hook->base + HOOK_STATE_OFFSET, hook->sessions,
			sizeof(hook->sessions)));
	for (unsigned i = 0; i < HOOK_SESSION_LIMIT; i++) {
		bool live = false;
		TRY(session_is_live(inject, &hook->sessions[i], &live));
		hook->live |= (unsigned)live << i;
		hook->own |= (unsigned)(hook->sessions[i].id == files->id) << i;
	}
	return NULL;
}

struct tracer_error *hook_find(struct inject *inject, const struct hook_files *files,
			       struct hook *ret)
{
	char name[NAME_SIZE];
	hook_name(MEMFD_PATH_PREFIX, name);
	*ret = (struct hook){ 0 };
	const struct inject_mapping *mapping = inject_maps_find(inject, name);
	if (!mapping)
		return NULL;
	hook_locate(ret, mapping->start);
	return sessions_read(inject, files, ret);
}

/* In a pid namespace a thread has several ids. */
static bool thread_has_id(uint32_t tid, uint32_t id)
{
	uint32_t known = tid;
	for (size_t i = 1; known && known != id; i++)
		known = procfs_status_id(tid, "NSpid", i);
	return known;
}

static uint32_t tid_offset_find(struct inject *inject, uint32_t otherwise)
{
	const struct patch_isa *isa = patch_isa_native();
	const uint32_t offsets[] = { isa->glibc_tid_offset, isa->musl_tid_offset };
	struct inject_place place = inject_thread_place(inject, 0);
	for (size_t i = 0; place.thread_pointer && i < ARRAY_SIZE(offsets); i++) {
		uint32_t id = 0;
		tracer_error_destroy(
			inject_read(inject, place.thread_pointer + offsets[i], &id, sizeof(id)));
		if (id ? thread_has_id(place.tid, id) : offsets[i] == otherwise)
			return offsets[i];
	}
	return place.thread_pointer ? 0 : otherwise;
}

/* The code is mapped last, so that a hook that can be found is whole. */
static struct tracer_error *hook_load(struct inject *inject, const struct hook_files *files,
				      uint32_t tid_offset, struct hook *hook)
{
	if (!(tid_offset = tid_offset_find(inject, tid_offset)))
		return tracer_error_create(-ENOTSUP, "its threads are neither glibc's nor musl's");
	uint64_t base, wiped = offsetof(struct hook_state, process);
	TRY(inject_map(inject, 0, HOOK_STATE_OFFSET + sizeof(struct hook_state),
		       PROT_READ | PROT_WRITE, &base));
	uint64_t state = base + HOOK_STATE_OFFSET,
		 place = state + offsetof(struct hook_state, facts);
	const struct patch_isa *isa = patch_isa_native();
	const struct hook_facts facts = { tid_offset, isa->breakpoint, isa->has_quick_clock() };
	struct inject_file code = { files->code, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
				    base, hook_code().size };
	struct tracer_error *err =
		INJECT_SYSCALL(inject, NULL, SYS_madvise, state + wiped,
			       sizeof(struct hook_state) - wiped, MADV_WIPEONFORK);
	if (!err)
		err = inject_write(inject, place, &facts, sizeof(facts));
	if (!err)
		err = inject_map_files(inject, &code, 1);
	if (err)
		tracer_error_destroy(INJECT_SYSCALL(inject, NULL, SYS_munmap, base,
						    HOOK_STATE_OFFSET + sizeof(struct hook_state)));
	else
		hook_locate(hook, base);
	return err;
}

/* A thread may still be in the hook with an old session's addresses, so those stay in use. */
struct tracer_error *hook_join(struct inject *inject, const struct hook_files *files,
			       uint32_t tid_offset, struct hook *hook)
{
	if (!hook->base)
		TRY(hook_load(inject, files, tid_offset, hook));
	unsigned index = (unsigned)__builtin_ctz(hook->own ?: ~hook->live);
	if (index >= HOOK_SESSION_LIMIT)
		return tracer_error_create(-EBUSY, "%d recordings have patched it already",
					   HOOK_SESSION_LIMIT);
	struct hook_session session = hook->sessions[index];
	int fixed = session.trap ? MAP_FIXED : 0;
	struct inject_file mapped[] = {
		{ files->ring, PROT_READ | PROT_WRITE, MAP_SHARED | fixed, session.ring,
		  user_ring_size(&shape) },
		{ files->trap, PROT_READ | PROT_EXEC, MAP_PRIVATE | fixed,
		  fixed ? session.trap - TRAP_OFFSET : 0, TRAP_OFFSET + sizeof(uint64_t) },
	};
	TRY(inject_map_files(inject, mapped, ARRAY_SIZE(mapped)));
	session = (struct hook_session){ files->id, mapped[0].address,
					 mapped[1].address + TRAP_OFFSET };
	TRY(inject_write(inject, hook->base + HOOK_STATE_OFFSET + index * sizeof(session), &session,
			 sizeof(session)));
	TRY(sessions_read(inject, files, hook));
	return hook->live & hook->own
		       ? NULL
		       : tracer_error_create(-ENOTSUP, "the recording does not follow it");
}
