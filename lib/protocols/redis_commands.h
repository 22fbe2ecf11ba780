/* The commands of Redis. Only a word from this list becomes a name: any other may be data. */
#pragma once

#include "base/bytes.h"

enum redis_manner {
	REDIS_ANSWERED,
	REDIS_BLOCKS,	  /* Until another client provides something. */
	REDIS_SUBSCRIBES, /* In RESP 3, its answer is a push message. */
	REDIS_REPLICATES, /* What follows are no requests and responses. */
};

/* The command in capitals, however the word is written; NULL if it is none. */
const char *redis_command_find(struct bytes word);
enum redis_manner redis_command_manner(const char *command);
