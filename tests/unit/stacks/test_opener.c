/* What the collector opens for a writer that asks for anything, and what that may cost it. */
#include <elf.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "base/io.h"
#include "collector/files/file_server.h"
#include "symbols/packet.h"
#include "tests/unit/unit.h"
#include "writer/stacks/remote_finder.h"

/* Static, since the threads outlive a test. */
static struct file_server server;

static void table_start(uid_t client, size_t capacity)
{
	ck_assert_ok(
		file_table_init(&server.table, &(struct credentials){ .uid = client }, capacity));
}

/* 0 if it opens, or -errno. */
static int outcome(int descriptor)
{
	scoped_fd fd = descriptor;
	return MIN(fd, 0);
}

static int open_with_type(uint16_t type)
{
	char path[] = "/tmp/tracer-opener-XXXXXX";
	scoped_fd fd = mkstemp(path);
	Elf64_Ehdr header = { .e_ident = ELFMAG, .e_type = type };
	ck_assert_int_eq(write_all(fd, &header, sizeof(header)), 0);
	int result = outcome(elf_path_open(-1, path));
	unlink(path);
	return result;
}

START_TEST(only_code_is_handed_out)
{
	ck_assert_int_eq(open_with_type(ET_DYN), 0);
	ck_assert_int_eq(open_with_type(ET_REL), 0);
	ck_assert_int_eq(open_with_type(ET_CORE), -ENOEXEC);
	ck_assert_int_eq(outcome(elf_path_open(-1, "/dev/null")), -ENOEXEC);
	ck_assert_int_eq(outcome(elf_path_open(-1, "/proc/self/exe")), -ELOOP);
}
END_TEST

START_TEST(the_kernels_files_are_not_opened)
{
	scoped_fd root = open("/", O_PATH);
	ck_assert_int_eq(outcome(open_regular("/proc/self/stat")), 0);
	ck_assert_int_eq(outcome(open_regular_in(root, "/proc/self/stat", 0)), -ENOEXEC);
}
END_TEST

START_TEST(a_perf_map_that_was_not_seen_must_be_the_clients)
{
	struct object *map = perf_map_object((uint32_t)getpid());
	scoped_fd fd = open(map->path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0644);
	table_start(geteuid(), 1);
	int own = outcome(file_table_open(&server.table, map));
	table_start(geteuid() + 1, 1);
	int others = outcome(file_table_open(&server.table, map));
	map->inode = 1;
	int mapped_as_code = outcome(file_table_open(&server.table, map));
	unlink(map->path);
	object_put(map);
	ck_assert_int_eq(own, 0);
	ck_assert_int_eq(others, -EACCES);
	ck_assert_int_eq(mapped_as_code, -ENOEXEC);
}
END_TEST

START_TEST(held_files_are_limited_and_let_go)
{
	scoped_free char *self = realpath("/proc/self/exe", NULL);
	table_start(geteuid(), 3);
	for (char id[] = "0"; id[0] <= '9'; id[0]++) {
		struct object *object = object_create(bytes_of_string(self), bytes_of_string(id));
		file_table_notice(&server.table, object, &(struct mapping_place){ 0 });
		ck_assert_int_eq(outcome(file_table_open(&server.table, object)), 0);
		object_put(object);
	}
	ck_assert_uint_eq(server.table.count, 3);
	/* A file is spared while it is being opened. */
	for (; server.table.count; usleep(1000))
		file_table_sweep(&server.table, 0);
	ck_assert_ptr_null(server.table.entries);
}
END_TEST

START_TEST(an_asker_that_never_reads_holds_up_nobody)
{
	int askers[FILE_CHANNEL_COUNT];
	for (size_t i = 0; i < FILE_CHANNEL_COUNT; i++) {
		int ends[2];
		ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
		server.channels[i] = ends[0];
		askers[i] = ends[1];
	}
	table_start(geteuid(), 1);
	ck_assert_ok(file_server_start(&server));
	struct remote_finder rogue, honest;
	remote_finder_init(&rogue, askers[FILES_FOR_NAMES]);
	remote_finder_init(&honest, askers[FILES_FOR_RULES]);
	struct object *missing = object_create(bytes_of_string("/dev/null/x"), bytes_of_string(""));
	for (int i = 0; i < 2000; i++) {
		remote_finder_tell(&rogue, FILE_OBJECT, missing);
		ck_assert(
			packet_send(rogue.channel, "nonsense, cut short", 1 + (size_t)i % 19, -1));
		ck_assert_uint_le(__atomic_load_n(&server.backlog, __ATOMIC_RELAXED),
				  FILE_REQUEST_BACKLOG);
	}
	int result;
	while ((result = remote_finder_open(&honest, missing)) == -EBUSY)
		usleep(1000);
	ck_assert_int_eq(result, -ENOTDIR);
	object_put(missing);
}
END_TEST

UNIT_MAIN(only_code_is_handed_out, the_kernels_files_are_not_opened,
	  a_perf_map_that_was_not_seen_must_be_the_clients, held_files_are_limited_and_let_go,
	  an_asker_that_never_reads_holds_up_nobody)
