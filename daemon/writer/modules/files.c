/* Mirrors the table in which BPF remembers which files it has described. */
#include "writer/modules/files.h"

#include <arpa/inet.h>

#include "base/shortage.h"
#include "text/safe.h"
#include "writer/modules/sockets.h"

#define SESSION_ID_LEAST_SIZE 22
/* One more than BPF keeps: another CPU may still be using that, or a close in progress. */
#define BUCKET_SIZE (FILES_PER_BUCKET + 1)
#define TCP_END_COUNT 8192

struct known_file {
	uint64_t id;
	char *name;
	struct socket_facts *socket; /* NULL for other files. */
	uint32_t string;	     /* In this segment; 0 until it is first used there. */
};

/* One end of a TCP connection, for the other to find if that is a target's too. */
struct tcp_end {
	uint64_t hash, id;
	uint32_t pid;
};

struct files {
	struct known_file buckets[FILE_BUCKET_COUNT][BUCKET_SIZE]; /* Newest first. */
	struct tcp_end tcp_ends[TCP_END_COUNT];
	struct buf text;
};

static const struct module_ops files_module;

static void path_put(struct buf *out, const struct raw_file *file)
{
	text_put(out, file->cut ? "..." : file->name_size ? "" : "/");
	for (size_t end = file->name_size; end;) {
		const char *before = memrchr(file->name, 0, end - 1);
		size_t start = before ? (size_t)(before + 1 - file->name) : 0;
		text_put(out, "/");
		buf_put(out, file->name + start, end - 1 - start);
		end = start;
	}
}

static void internet_socket_put(struct buf *out, const struct raw_file *file)
{
	buf_printf(out, "%s%s:[",
		   file->protocol == IPPROTO_TCP   ? "TCP"
		   : file->protocol == IPPROTO_UDP ? "UDP"
						   : "IP",
		   file->family == AF_INET6 ? "v6" : "");
	if (file->local_port)
		endpoint_put(out, file->family, file->local_address, file->local_port);
	else
		text_put_decimal(out, file->inode);
	if (file->local_port && file->remote_port) {
		text_put(out, "->");
		endpoint_put(out, file->family, file->remote_address, ntohs(file->remote_port));
	}
	text_put(out, "]");
}

static void name_put(struct buf *out, const struct raw_file *file)
{
	int size = file->name_size;
	if (file->type == FILE_PATH) {
		path_put(out, file);
	} else if (file->type == FILE_ANONYMOUS) {
		buf_printf(out, "anon_inode:%.*s", size, file->name);
	} else if (file->type == FILE_PIPE) {
		buf_printf(out, "pipe:[%llu]", file->inode);
	} else if (file->family == AF_INET || file->family == AF_INET6) {
		internet_socket_put(out, file);
	} else if (file->family == AF_UNIX && size) {
		bool abstract = !file->name[0];
		buf_printf(out, "UNIX:[%llu,%s%.*s]", file->inode, abstract ? "@" : "",
			   size - abstract, file->name + abstract);
	} else {
		buf_printf(out, "%s:[%llu]",
			   file->family == AF_UNIX	? "UNIX"
			   : file->family == AF_NETLINK ? "NETLINK"
							: "socket",
			   file->inode);
	}
}

static struct known_file *file_find(struct writer *writer, uint64_t id)
{
	struct files *files = writer_module(writer, &files_module);
	struct known_file *bucket = files->buckets[id % FILE_BUCKET_COUNT];
	for (struct known_file *file = bucket; file < bucket + BUCKET_SIZE; file++)
		if (file->id == id)
			return file->name ? file : NULL;
	return NULL;
}

static void file_deinit(struct known_file *file)
{
	free(file->name);
	free(file->socket);
}

static void tcp_ends_join(struct writer *writer, struct files *files, struct known_file *file,
			  uint32_t pid)
{
	uint64_t hash = socket_end_hash(file->socket, false);
	files->tcp_ends[hash % TCP_END_COUNT] = (struct tcp_end){ hash, file->id, pid };
	hash = socket_end_hash(file->socket, true);
	const struct tcp_end *end = &files->tcp_ends[hash % TCP_END_COUNT];
	if (end->hash != hash)
		return;
	file->socket->peer_pid = end->pid;
	struct known_file *other = file_find(writer, end->id);
	if (!other || !other->socket || other->socket->peer_pid == pid)
		return;
	other->socket->peer_pid = pid;
	other->string = 0;
}

void path_mask_secret(char *path, size_t size)
{
	static const char prefix[] = "sess_";
	char *slash = memrchr(path, '/', size), *name = slash ? slash + 1 : path;
	size_t left = size - (size_t)(name - path);
	if (left >= strlen(prefix) + SESSION_ID_LEAST_SIZE && !memcmp(name, prefix, strlen(prefix)))
		memset(name + strlen(prefix), '?',
		       strnlen(name + strlen(prefix), left - strlen(prefix)));
}

static void take_file(struct writer *writer, void *state, const struct record *header)
{
	struct files *files = state;
	const struct raw_file *file = (const void *)header;
	struct known_file *slot = files->buckets[file->id % FILE_BUCKET_COUNT];
	files->text.size = 0;
	name_put(&files->text, file);
	if (files->text.size)
		path_mask_secret((char *)files->text.data, files->text.size);
	file_deinit(&slot[BUCKET_SIZE - 1]);
	memmove(slot + 1, slot, (BUCKET_SIZE - 1) * sizeof(*slot));
	slot[0] = (struct known_file){ file->id,
				       shortage_if_null(strdup(text_string(&files->text))) };
	if (file->type != FILE_SOCKET ||
	    !(slot->socket = shortage_if_null(malloc(sizeof(*slot->socket)))))
		return;
	socket_facts_init(slot->socket, file);
	if (file->protocol == IPPROTO_TCP && slot->socket->remote_port)
		tcp_ends_join(writer, files, slot, header->pid);
}

const struct socket_facts *files_socket(struct writer *writer, uint64_t id)
{
	const struct known_file *file = file_find(writer, id);
	return file ? file->socket : NULL;
}

const char *files_name(struct writer *writer, uint64_t id)
{
	const struct known_file *file = file_find(writer, id);
	return file ? file->name : "";
}

uint32_t files_string(struct writer *writer, uint64_t id)
{
	struct known_file *file = file_find(writer, id);
	if (!file || file->string)
		return file ? file->string : 0;
	file->string = encoder_string(writer_encoder(writer), bytes_of_string(file->name));
	if (file->socket)
		socket_emit(writer, file->socket, file->string);
	return file->string;
}

static void files_checkpoint(struct writer *writer, void *state, uint64_t time)
{
	struct files *files = state;
	/* Most of the table has never been written to, and so takes no memory. */
	for (size_t i = 0; i < FILE_BUCKET_COUNT; i++)
		for (size_t j = 0; j < BUCKET_SIZE && files->buckets[i][j].id; j++)
			files->buckets[i][j].string = 0;
}

static struct tracer_error *files_init(struct writer *writer, void *state, bool *active)
{
	*active = true;
	writer_handle(writer, RAW_FILE, take_file, state);
	return NULL;
}

static void files_deinit(struct writer *writer, void *state)
{
	struct files *files = state;
	for (size_t i = 0; i < FILE_BUCKET_COUNT; i++)
		for (size_t j = 0; j < BUCKET_SIZE; j++)
			file_deinit(&files->buckets[i][j]);
	buf_deinit(&files->text);
}

static const struct module_ops files_module = {
	.name = "files",
	.state_size = sizeof(struct files),
	.init = files_init,
	.checkpoint = files_checkpoint,
	.deinit = files_deinit,
};
REGISTER(modules, files_module);
