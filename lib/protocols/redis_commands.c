#include "protocols/redis_commands.h"

#include "protocols/name.h"

#define COMMAND_SIZE 24

/* In the order of strcmp(). */
/* clang-format off */
static const char commands[][COMMAND_SIZE] = {
	"ACL", "APPEND", "ASKING", "AUTH", "BF.ADD", "BF.EXISTS", "BGREWRITEAOF", "BGSAVE",
	"BITCOUNT", "BITFIELD", "BITFIELD_RO", "BITOP", "BITPOS", "BLMOVE", "BLMPOP", "BLPOP",
	"BRPOP", "BRPOPLPUSH", "BZMPOP", "BZPOPMAX", "BZPOPMIN", "CLIENT", "CLUSTER", "COMMAND",
	"CONFIG", "COPY", "DBSIZE", "DEBUG", "DECR", "DECRBY", "DEL", "DISCARD", "DUMP", "ECHO",
	"EVAL", "EVALSHA", "EVALSHA_RO", "EVAL_RO", "EXEC", "EXISTS", "EXPIRE", "EXPIREAT",
	"EXPIRETIME", "FAILOVER", "FCALL", "FCALL_RO", "FLUSHALL", "FLUSHDB", "FT.AGGREGATE",
	"FT.SEARCH", "FUNCTION", "GEOADD", "GEODIST", "GEOHASH", "GEOPOS", "GEORADIUS",
	"GEORADIUSBYMEMBER", "GEORADIUSBYMEMBER_RO", "GEORADIUS_RO", "GEOSEARCH",
	"GEOSEARCHSTORE", "GET", "GETBIT", "GETDEL", "GETEX", "GETRANGE", "GETSET", "HDEL",
	"HELLO", "HEXISTS", "HEXPIRE", "HEXPIREAT", "HEXPIRETIME", "HGET", "HGETALL", "HGETDEL",
	"HGETEX", "HINCRBY", "HINCRBYFLOAT", "HKEYS", "HLEN", "HMGET", "HMSET", "HPERSIST",
	"HPEXPIRE", "HPEXPIREAT", "HPEXPIRETIME", "HPTTL", "HRANDFIELD", "HSCAN", "HSET",
	"HSETEX", "HSETNX", "HSTRLEN", "HTTL", "HVALS", "INCR", "INCRBY", "INCRBYFLOAT", "INFO",
	"JSON.DEL", "JSON.GET", "JSON.MGET", "JSON.SET", "KEYS", "LASTSAVE", "LATENCY", "LCS",
	"LINDEX", "LINSERT", "LLEN", "LMOVE", "LMPOP", "LOLWUT", "LPOP", "LPOS", "LPUSH",
	"LPUSHX", "LRANGE", "LREM", "LSET", "LTRIM", "MEMORY", "MGET", "MIGRATE", "MODULE",
	"MONITOR", "MOVE", "MSET", "MSETNX", "MULTI", "OBJECT", "PERSIST", "PEXPIRE",
	"PEXPIREAT", "PEXPIRETIME", "PFADD", "PFCOUNT", "PFDEBUG", "PFMERGE", "PFSELFTEST",
	"PING", "PSETEX", "PSUBSCRIBE", "PSYNC", "PTTL", "PUBLISH", "PUBSUB", "PUNSUBSCRIBE",
	"QUIT", "RANDOMKEY", "READONLY", "READWRITE", "RENAME", "RENAMENX", "REPLCONF",
	"REPLICAOF", "RESET", "RESTORE", "RESTORE-ASKING", "ROLE", "RPOP", "RPOPLPUSH", "RPUSH",
	"RPUSHX", "SADD", "SAVE", "SCAN", "SCARD", "SCRIPT", "SDIFF", "SDIFFSTORE", "SELECT",
	"SET", "SETBIT", "SETEX", "SETNX", "SETRANGE", "SHUTDOWN", "SINTER", "SINTERCARD",
	"SINTERSTORE", "SISMEMBER", "SLAVEOF", "SLOWLOG", "SMEMBERS", "SMISMEMBER", "SMOVE",
	"SORT", "SORT_RO", "SPOP", "SPUBLISH", "SRANDMEMBER", "SREM", "SSCAN", "SSUBSCRIBE",
	"STRLEN", "SUBSCRIBE", "SUBSTR", "SUNION", "SUNIONSTORE", "SUNSUBSCRIBE", "SWAPDB",
	"SYNC", "TIME", "TOUCH", "TS.ADD", "TS.RANGE", "TTL", "TYPE", "UNLINK", "UNSUBSCRIBE",
	"UNWATCH", "WAIT", "WAITAOF", "WATCH", "XACK", "XADD", "XAUTOCLAIM", "XCLAIM", "XDEL",
	"XGROUP", "XINFO", "XLEN", "XPENDING", "XRANGE", "XREAD", "XREADGROUP", "XREVRANGE",
	"XSETID", "XTRIM", "ZADD", "ZCARD", "ZCOUNT", "ZDIFF", "ZDIFFSTORE", "ZINCRBY", "ZINTER",
	"ZINTERCARD", "ZINTERSTORE", "ZLEXCOUNT", "ZMPOP", "ZMSCORE", "ZPOPMAX", "ZPOPMIN",
	"ZRANDMEMBER", "ZRANGE", "ZRANGEBYLEX", "ZRANGEBYSCORE", "ZRANGESTORE", "ZRANK", "ZREM",
	"ZREMRANGEBYLEX", "ZREMRANGEBYRANK", "ZREMRANGEBYSCORE", "ZREVRANGE", "ZREVRANGEBYLEX",
	"ZREVRANGEBYSCORE", "ZREVRANK", "ZSCAN", "ZSCORE", "ZUNION", "ZUNIONSTORE",
};
/* clang-format on */

static int command_compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

const char *redis_command_find(struct bytes word)
{
	char upper[COMMAND_SIZE] = "";
	if (word.size >= sizeof(upper))
		return NULL;
	for (size_t i = 0; i < word.size; i++)
		upper[i] = (char)(is_letter(word.data[i]) ? word.data[i] & ~0x20 : word.data[i]);
	return bsearch(upper, commands, ARRAY_SIZE(commands), sizeof(*commands), command_compare);
}

enum redis_manner redis_command_manner(const char *command)
{
	static const char *const blocking[] = {
		"BLMOVE", "BLMPOP",   "BLPOP",	  "BRPOP", "BRPOPLPUSH",
		"BZMPOP", "BZPOPMAX", "BZPOPMIN", "XREAD", "XREADGROUP",
	};
	for (size_t i = 0; i < ARRAY_SIZE(blocking); i++)
		if (command[0] == blocking[i][0] && !strcmp(command, blocking[i]))
			return REDIS_BLOCKS;
	if (strstr(command, "SUBSCRIBE") || !strcmp(command, "MONITOR"))
		return REDIS_SUBSCRIBES;
	bool replicates = !strcmp(command, "PSYNC") || !strcmp(command, "SYNC") ||
			  !strcmp(command, "REPLCONF");
	return replicates ? REDIS_REPLICATES : REDIS_ANSWERED;
}
