/* Redis's RESP, versions 2 and 3. A request is a command, and its name is the command's alone. */
#include "protocols/line.h"
#include "protocols/name.h"
#include "protocols/redis_commands.h"

#define LINE_LIMIT 48
#define COMMAND_LIMIT 32
#define NO_COMMAND "(unknown command)"

struct redis_side {
	struct line_reader lines;
	uint64_t values_left; /* Of this message, at any depth. */
	uint64_t bulk_left;   /* With the line's ending. */
	bool is_push;	      /* It answers no request. */
};

struct redis {
	struct redis_side sides[2];
	bool wants_command; /* The bulk string that is passing, or the next, is the command. */
	size_t command_size;
	unsigned char command[COMMAND_LIMIT];
};

static enum verdict redis_recognise(struct bytes start)
{
	/* Of the commands that are typed as a line, only this one is no other protocol's. */
	if (start.data[0] != '*')
		return verdict_of_prefix(start, "PING\r\n");
	struct bytes line;
	for (const char *type = "*$"; *type; type++) {
		uint64_t number;
		if (start.size && start.data[0] != (unsigned char)*type)
			return VERDICT_NO;
		line = bytes_before(start, '\n');
		if (line.size == start.size)
			return line.size < LINE_LIMIT ? VERDICT_MAYBE : VERDICT_NO;
		if (!line_number(bytes_from(line, 1), 10, &number) || !number)
			return VERDICT_NO;
		start = bytes_from(start, line.size + 1);
	}
	line = bytes_before(start, '\r');
	if (line.size == start.size)
		return line.size < COMMAND_LIMIT ? VERDICT_MAYBE : VERDICT_NO;
	return redis_command_find(line) ? VERDICT_YES : VERDICT_NO;
}

static void command_take(struct conversation *conversation, struct bytes word)
{
	const char *command = redis_command_find(word);
	enum redis_manner manner = command ? redis_command_manner(command) : REDIS_ANSWERED;
	if (manner == REDIS_REPLICATES) {
		conversation_abandon(conversation);
		return;
	}
	conversation->sends_unasked |= manner == REDIS_SUBSCRIBES;
	unsigned flags = manner == REDIS_BLOCKS ? REQUEST_LONG_POLL : 0;
	pending_push(conversation,
		     request_start(conversation, bytes_of_string(command ?: NO_COMMAND), flags),
		     manner, 0);
}

static void value_end(struct conversation *conversation, enum side side, struct redis_side *resp)
{
	if (--resp->values_left || side == REQUESTS || resp->is_push)
		return;
	pending_finish(conversation);
}

/* The line that starts a value. False if it is none. */
static bool value_start(struct conversation *conversation, enum side side, struct redis_side *resp,
			struct bytes line)
{
	uint8_t type = line.data[0];
	uint64_t size = 0;
	bool sized = line_number(bytes_from(line, 1), 10, &size);
	if (sized && (type == '$' || type == '!' || type == '=')) {
		resp->bulk_left = size + strlen("\r\n");
		return true;
	}
	if (type == '*' || type == '~' || type == '>')
		resp->values_left += size;
	else if (type == '%' ||
		 type == '|') /* Attributes come before the value that they are of. */
		resp->values_left += 2 * size + (type == '|');
	else if (side == REQUESTS || !type || !strchr("+-:$_,#(", type))
		return false;
	value_end(conversation, side, resp);
	return true;
}

static bool line_take(struct conversation *conversation, enum side side, struct bytes line)
{
	struct redis *redis = conversation->state;
	struct redis_side *resp = &redis->sides[side];
	if (!line.size)
		return !resp->values_left;
	if (resp->values_left)
		return value_start(conversation, side, resp, line);
	uint8_t type = line.data[0];
	if (side == REQUESTS && type != '*') {
		command_take(conversation, bytes_before(line, ' '));
		return true;
	}
	struct pending *oldest = pending_oldest(conversation);
	if (side == REQUESTS) {
		redis->wants_command = true;
		redis->command_size = 0;
	} else if ((type == '-' || type == '!') && oldest) {
		oldest->failed = true;
	}
	resp->values_left = 1;
	resp->is_push = type == '>' && !(oldest && oldest->type == REDIS_SUBSCRIBES);
	return value_start(conversation, side, resp, line);
}

/* data is NULL for bytes that were not copied. Gives how many belong to the bulk string. */
static uint64_t bulk_pass(struct conversation *conversation, enum side side,
			  const unsigned char *data, uint64_t size)
{
	struct redis *redis = conversation->state;
	struct redis_side *resp = &redis->sides[side];
	bool is_command = side == REQUESTS && redis->wants_command;
	size = MIN(size, resp->bulk_left);
	if (is_command && data) {
		size_t kept = MIN(size, COMMAND_LIMIT - redis->command_size);
		memcpy(redis->command + redis->command_size, data, kept);
		redis->command_size += kept;
	}
	if ((resp->bulk_left -= size))
		return size;
	if (is_command) {
		redis->wants_command = false;
		command_take(
			conversation,
			bytes_before((struct bytes){ redis->command, redis->command_size }, '\r'));
	}
	value_end(conversation, side, resp);
	return size;
}

static void redis_feed(struct conversation *conversation, enum side side, struct bytes data)
{
	struct redis_side *resp = &((struct redis *)conversation->state)->sides[side];
	while (data.size && conversation_follows(conversation, side)) {
		if (resp->bulk_left) {
			data = bytes_from(data,
					  bulk_pass(conversation, side, data.data, data.size));
			continue;
		}
		if (side == REQUESTS && !resp->values_left && !resp->lines.partial)
			request_mark(conversation);
		struct bytes line;
		if (line_read(&resp->lines, &data, LINE_LIMIT, &line) &&
		    !line_take(conversation, side, line))
			conversation_lose(conversation, side);
	}
}

static bool redis_skip(struct conversation *conversation, enum side side, uint64_t size)
{
	struct redis_side *resp = &((struct redis *)conversation->state)->sides[side];
	return resp->bulk_left && bulk_pass(conversation, side, NULL, size) == size;
}

static void redis_reset(struct conversation *conversation, enum side side)
{
	struct redis_side *resp = &((struct redis *)conversation->state)->sides[side];
	line_reader_reset(&resp->lines);
	*resp = (struct redis_side){ 0 };
}

static void redis_deinit(struct conversation *conversation)
{
	redis_reset(conversation, REQUESTS);
	redis_reset(conversation, RESPONSES);
}

const struct protocol redis_protocol = {
	.id = PROTOCOL_REDIS,
	.state_size = sizeof(struct redis),
	.symmetric = true,
	.recognise = redis_recognise,
	.feed = redis_feed,
	.skip = redis_skip,
	.reset = redis_reset,
	.deinit = redis_deinit,
};
