/* Answers the requests of shared/file_protocol.h, and trusts nothing about whoever sends them. */
#pragma once

#include "collector/files/file_table.h"
#include "shared/file_protocol.h"

/* Each asker waits for its reply, so only a stuck file system or a rogue gets near this. */
#define FILE_REQUEST_BACKLOG 64

/* Shared with threads that are never joined, so it lasts as long as the process. */
struct file_server {
	struct file_table table;
	int channels[FILE_CHANNEL_COUNT];
	unsigned backlog; /* Requests that have not been answered. */
};

/* The table and the channels must be ready. */
struct tracer_error *file_server_start(struct file_server *server);
