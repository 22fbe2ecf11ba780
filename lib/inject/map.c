/* Maps memory and files into a process. */
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "inject/state.h"

#define NEAR_REACH GIB

struct tracer_error *inject_map(struct inject *inject, uint64_t address, uint64_t size, int prot,
				uint64_t *ret)
{
	int flags =
		MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED_NOREPLACE : 0);
	struct tracer_error *err =
		INJECT_SYSCALL(inject, &address, SYS_mmap, address, size, prot, flags, -1);
	if (err)
		return tracer_error_wrap(err, "map memory");
	if (ret)
		*ret = address;
	/* So that the next search does not choose the same place. */
	inject_mappings *maps = &inject->maps;
	struct inject_mapping added = { address, address + size, .prot = prot, .path = "" };
	if (!vec_push(maps, added))
		return tracer_error_nomem();
	for (size_t i = maps->count - 1; i && maps->items[i - 1].start > address; i--) {
		maps->items[i] = maps->items[i - 1];
		maps->items[i - 1] = added;
	}
	return NULL;
}

/* Above a program its heap grows, and new mappings come below the lowest library. */
struct tracer_error *inject_map_near(struct inject *inject, uint64_t near, uint64_t size, int prot,
				     uint64_t *ret)
{
	size = ALIGN_UP(size, (uint64_t)getpagesize());
	const struct inject_mapping *heap = inject_maps_find(inject, "[heap]");
	uint64_t best = 0, best_distance = NEAR_REACH - size;
	vec_for_each(&inject->maps, mapping) {
		const uint64_t places[] = { mapping->start - size, mapping->end };
		for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
			uint64_t distance = MAX(places[i], near) - MIN(places[i], near);
			if (distance < best_distance && !(i && mapping == heap) &&
			    inject_range_is_free(inject, places[i], size)) {
				best = places[i];
				best_distance = distance;
			}
		}
	}
	if (!best)
		return tracer_error_create(-ENOMEM, "it has no free memory near %#" PRIx64, near);
	return inject_map(inject, best, size, prot, ret);
}

/* Laid out alike here and in the process. */
struct parcel {
	struct msghdr message;
	int ends[2];
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(INJECT_FILE_LIMIT * sizeof(int))];
};

static struct tracer_error *parcel_send(struct inject *inject, int remote_end, const int *fds,
					size_t count)
{
	scoped_fd process = pidfd_open((pid_t)inject->pid, 0);
	scoped_fd end = process < 0 ? -1 : pidfd_getfd(process, remote_end, 0);
	struct parcel parcel = { 0 };
	parcel.message.msg_control = parcel.control;
	parcel.message.msg_controllen = CMSG_SPACE(count * sizeof(int));
	struct cmsghdr *header = CMSG_FIRSTHDR(&parcel.message);
	*header = (struct cmsghdr){ CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(header), fds, count * sizeof(int));
	if (end < 0 || sendmsg(end, &parcel.message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		return tracer_error_create(errno, "send it a descriptor");
	return NULL;
}

/* Adds each descriptor that the process gets to `opened`: a socket's two ends, then the files. */
static struct tracer_error *files_pass(struct inject *inject, const int *fds, size_t count,
				       int *opened, size_t *opened_count)
{
	uint64_t at = inject->scratch;
	struct parcel parcel = {
		.message.msg_control = (void *)(at + offsetof(struct parcel, control)),
		.message.msg_controllen = sizeof(parcel.control),
	};
	TRY(inject_write(inject, at, &parcel, sizeof(parcel)));
	TRY(INJECT_SYSCALL(inject, NULL, SYS_socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0,
			   at + offsetof(struct parcel, ends)));
	TRY(inject_read(inject, at + offsetof(struct parcel, ends), opened, sizeof(parcel.ends)));
	*opened_count = 2;
	TRY(parcel_send(inject, opened[0], fds, count));
	TRY(INJECT_SYSCALL(inject, NULL, SYS_recvmsg, opened[1], at,
			   MSG_DONTWAIT | MSG_CMSG_CLOEXEC));
	TRY(inject_read(inject, at, &parcel, sizeof(parcel)));
	const struct cmsghdr *header = (const void *)parcel.control;
	size_t size =
		MIN(header->cmsg_len - MIN(header->cmsg_len, CMSG_LEN(0)), count * sizeof(int));
	memcpy(opened + 2, CMSG_DATA(header), size);
	*opened_count += size / sizeof(int);
	return *opened_count == 2 + count ? NULL
					  : tracer_error_create(EMFILE, "send it a descriptor");
}

/* Gives count if it is not there. */
static size_t fd_index(const int *fds, size_t count, int fd)
{
	size_t index = 0;
	while (index < count && fds[index] != fd)
		index++;
	return index;
}

struct tracer_error *inject_map_files(struct inject *inject, struct inject_file *files,
				      size_t count)
{
	int fds[INJECT_FILE_LIMIT];
	size_t fd_count = 0;
	for (size_t i = 0; i < count; i++) {
		size_t index = fd_index(fds, fd_count, files[i].fd);
		if (index == INJECT_FILE_LIMIT)
			return tracer_error_create(E2BIG, "map %zu files", count);
		fds[index] = files[i].fd;
		fd_count = MAX(fd_count, index + 1);
	}
	if (!inject->scratch)
		TRY(INJECT_SYSCALL(inject, &inject->scratch, SYS_mmap, 0, getpagesize(),
				   PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1));
	int opened[2 + INJECT_FILE_LIMIT];
	size_t opened_count = 0;
	struct tracer_error *err = files_pass(inject, fds, fd_count, opened, &opened_count);
	for (size_t i = 0; !err && i < count; i++)
		err = INJECT_SYSCALL(inject, &files[i].address, SYS_mmap, files[i].address,
				     files[i].size, files[i].prot, files[i].flags,
				     opened[2 + fd_index(fds, fd_count, files[i].fd)],
				     files[i].offset);
	for (size_t i = 0; i < opened_count; i++)
		tracer_error_destroy(INJECT_SYSCALL(inject, NULL, SYS_close, opened[i]));
	return err;
}
