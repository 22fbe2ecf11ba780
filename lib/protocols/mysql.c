/* The client/server protocol of MySQL and MariaDB, without compression. A request is a command. */
#include "protocols/framer.h"
#include "protocols/sql.h"

#define HEADER_SIZE 4
#define FULL_PAYLOAD 0xffffff /* A packet of this size is continued by the next. */
#define RESPONSE_START_SIZE 32
#define CLASSIC_EOF_SIZE 5
#define MORE_RESULTS 0x0008
#define CURSOR_EXISTS 0x0040
#define PROGRESS_REPORT 0xffff	  /* MariaDB's, in the guise of an error. */
#define LAST_PREPARED 0xffffffffu /* MariaDB's id for the statement that is being prepared. */

enum command {
	COM_QUIT = 0x01,
	COM_INIT_DB = 0x02,
	COM_QUERY = 0x03,
	COM_FIELD_LIST = 0x04,
	COM_STATISTICS = 0x09,
	COM_PING = 0x0e,
	COM_CHANGE_USER = 0x11,
	COM_BINLOG_DUMP = 0x12,
	COM_STMT_PREPARE = 0x16,
	COM_STMT_EXECUTE = 0x17,
	COM_STMT_SEND_LONG_DATA = 0x18,
	COM_STMT_CLOSE = 0x19,
	COM_STMT_RESET = 0x1a,
	COM_SET_OPTION = 0x1b,
	COM_STMT_FETCH = 0x1c,
	COM_BINLOG_DUMP_GTID = 0x1e,
	COM_RESET_CONNECTION = 0x1f,
	COM_STMT_BULK_EXECUTE = 0xfa,
};

enum marker {
	MARKER_OK = 0x00,
	MARKER_LOCAL_FILE = 0xfb,
	MARKER_EOF = 0xfe,
	MARKER_ERROR = 0xff,
};

enum part {
	BETWEEN_RESPONSES,
	RESULT_START,
	COLUMNS,
	AFTER_COLUMNS,
	ROWS,
};

struct mysql {
	struct framer framers[2];
	bool continued[2];
	uint8_t next_sequence; /* Of the client's packets: a long upload wraps around to 0. */
	struct statements statements;
	enum part part;
	uint64_t columns_left;
};

static const char *const command_names[] = {
	[COM_INIT_DB] = "USE",
	[COM_FIELD_LIST] = "(field list)",
	[COM_STATISTICS] = "(statistics)",
	[COM_PING] = "(ping)",
	[COM_STMT_RESET] = "(reset statement)",
	[COM_SET_OPTION] = "(set option)",
	[COM_STMT_FETCH] = "(fetch)",
	[COM_RESET_CONNECTION] = "(reset connection)",
};

/* MySQL 8 puts the number of a query's attributes before its text. Their values may be secrets. */
static struct bytes query_text(struct bytes body)
{
	if (big_endian(body, 1, 1) != 1)
		return body;
	return body.data[0] ? bytes_of_string("(query with attributes)") : bytes_from(body, 2);
}

static enum verdict mysql_recognise(struct bytes start)
{
	uint32_t size = little_endian(start, 0, 3);
	if (start.size >= HEADER_SIZE && (!size || start.data[3]))
		return VERDICT_NO;
	if (start.size <= HEADER_SIZE)
		return VERDICT_MAYBE;
	uint8_t command = start.data[HEADER_SIZE];
	struct bytes body = bytes_from(bytes_upto(start, HEADER_SIZE + size), HEADER_SIZE + 1);
	enum verdict verdict = VERDICT_NO;
	if (command == COM_QUERY || command == COM_STMT_PREPARE)
		verdict = body.size < 2 ? VERDICT_MAYBE : sql_recognise(query_text(body));
	else if (command == COM_STMT_EXECUTE) /* Its iteration count is always 1. */
		verdict = body.size < 9			   ? VERDICT_MAYBE
			  : little_endian(body, 5, 4) == 1 ? VERDICT_YES
							   : VERDICT_NO;
	else if (command == COM_PING && size == 1 && start.size == HEADER_SIZE + 1)
		verdict = VERDICT_YES;
	return verdict == VERDICT_MAYBE && start.size >= HEADER_SIZE + size ? VERDICT_NO : verdict;
}

static void command_take(struct conversation *conversation, struct mysql *mysql, uint8_t command,
			 struct bytes body)
{
	struct name name;
	name.size = 0;
	uint32_t statement = little_endian(body, 0, 4);
	if (command == COM_QUERY) {
		sql_shape_put(&name, query_text(body), SQL_MYSQL);
	} else if (command == COM_STMT_PREPARE) {
		name_put_string(&name, "PREPARE ");
		size_t prefix = name.size;
		sql_shape_put(&name, body, SQL_MYSQL);
		statements_put(&mysql->statements, LAST_PREPARED,
			       bytes_from(name_bytes(&name), prefix));
	} else if (command == COM_STMT_EXECUTE || command == COM_STMT_BULK_EXECUTE) {
		struct bytes shape = statements_get(&mysql->statements, statement);
		shape = shape.size ? shape : bytes_of_string(SQL_UNKNOWN_STATEMENT);
		name_put(&name, shape.data, shape.size);
	} else if (command == COM_STMT_CLOSE) {
		statements_remove(&mysql->statements, statement);
	} else if (command == COM_BINLOG_DUMP || command == COM_BINLOG_DUMP_GTID ||
		   command == COM_CHANGE_USER) {
		conversation_abandon(conversation);
	} else if (command != COM_QUIT && command != COM_STMT_SEND_LONG_DATA) {
		const char *known =
			command < ARRAY_SIZE(command_names) ? command_names[command] : NULL;
		name_put_string(&name, known ?: "(other command)");
	}
	if (name.size)
		pending_push(conversation, request_start(conversation, name_bytes(&name), 0),
			     command, 0);
}

/* Reads a length-encoded integer at *offset, of which only the low half is of use. */
static uint32_t integer_read(struct bytes payload, size_t *offset)
{
	uint32_t first = big_endian(payload, (*offset)++, 1);
	size_t size = first == 0xfc ? 2 : first == 0xfd ? 3 : first == 0xfe ? 8 : 0;
	*offset += size;
	return size ? little_endian(payload, *offset - size, MIN(size, 4)) : first;
}

/* Of an OK packet, or of an EOF packet in either of its forms. */
static uint32_t server_status(struct bytes payload, uint64_t size)
{
	size_t offset = 1;
	if (payload.data[0] == MARKER_EOF && size == CLASSIC_EOF_SIZE)
		return little_endian(payload, 3, 2);
	integer_read(payload, &offset);
	integer_read(payload, &offset);
	return little_endian(payload, offset, 2);
}

static enum part result_end(struct bytes payload, uint64_t size)
{
	return server_status(payload, size) & MORE_RESULTS ? RESULT_START : BETWEEN_RESPONSES;
}

static enum part row_take(struct bytes payload, uint64_t size)
{
	return payload.data[0] == MARKER_EOF && size < FULL_PAYLOAD ? result_end(payload, size)
								    : ROWS;
}

static enum part result_start(struct mysql *mysql, uint32_t command, struct bytes payload,
			      uint64_t size)
{
	uint8_t marker = payload.data[0];
	if (command == COM_STMT_FETCH || command == COM_FIELD_LIST)
		return row_take(payload, size);
	if (command == COM_STMT_PREPARE) {
		struct name shape = { 0 };
		struct bytes last = statements_get(&mysql->statements, LAST_PREPARED);
		name_put(&shape, last.data, last.size);
		statements_put(&mysql->statements, little_endian(payload, 1, 4),
			       name_bytes(&shape));
	}
	if (command != COM_QUERY && command != COM_STMT_EXECUTE && command != COM_STMT_BULK_EXECUTE)
		return BETWEEN_RESPONSES;
	if (marker == MARKER_OK)
		return result_end(payload, size);
	if (marker == MARKER_LOCAL_FILE)
		return RESULT_START;
	size_t offset = 0;
	mysql->columns_left = integer_read(payload, &offset);
	/* MariaDB says with a further byte whether the columns are sent again. */
	bool cached = offset < payload.size && !payload.data[offset];
	return cached || !mysql->columns_left ? AFTER_COLUMNS : COLUMNS;
}

static void response_take(struct conversation *conversation, struct mysql *mysql, uint8_t sequence,
			  struct bytes payload, uint64_t size)
{
	struct pending *request = pending_oldest(conversation);
	/* What describes a prepared statement follows the end of its request. */
	if (!request || (mysql->part == BETWEEN_RESPONSES && sequence != request->key + 1))
		return;
	if (payload.data[0] == MARKER_ERROR) {
		bool fails = little_endian(payload, 1, 2) != PROGRESS_REPORT;
		request->failed = fails;
		request->status = fails ? little_endian(payload, 1, 2) : 0;
		mysql->part = fails ? BETWEEN_RESPONSES : MAX(mysql->part, RESULT_START);
	} else if (mysql->part <= RESULT_START) {
		mysql->part = result_start(mysql, request->type, payload, size);
	} else if (mysql->part == COLUMNS) {
		mysql->part = --mysql->columns_left ? COLUMNS : AFTER_COLUMNS;
	} else if (mysql->part == AFTER_COLUMNS && payload.data[0] == MARKER_EOF &&
		   size == CLASSIC_EOF_SIZE) {
		mysql->part =
			server_status(payload, size) & CURSOR_EXISTS ? BETWEEN_RESPONSES : ROWS;
	} else {
		mysql->part = row_take(payload, size);
	}
	if (mysql->part == BETWEEN_RESPONSES)
		pending_finish(conversation);
}

static size_t header_size(struct conversation *conversation, enum side side, uint8_t first)
{
	return HEADER_SIZE;
}

static struct frame_size packet_measure(struct conversation *conversation, enum side side,
					struct bytes header)
{
	size_t wanted = side == REQUESTS && !header.data[3] ? SQL_TEXT_LIMIT : RESPONSE_START_SIZE;
	return (struct frame_size){ HEADER_SIZE + little_endian(header, 0, 3),
				    HEADER_SIZE + wanted };
}

static void packet_take(struct conversation *conversation, enum side side, struct bytes start,
			uint64_t whole)
{
	struct mysql *mysql = conversation->state;
	struct bytes payload = bytes_from(start, HEADER_SIZE);
	uint64_t size = whole - HEADER_SIZE;
	uint8_t sequence = start.data[3];
	bool continues = mysql->continued[side];
	mysql->continued[side] = size == FULL_PAYLOAD;
	if (side == REQUESTS) {
		bool uploads = mysql->next_sequence != 1 && mysql->part == RESULT_START;
		mysql->next_sequence = sequence + 1;
		/* The response's first number follows the command's last. */
		if (continues && pending_count(conversation))
			pending_oldest(conversation)[pending_count(conversation) - 1].key =
				sequence;
		if (sequence || uploads)
			return;
	}
	if (continues || !size)
		return;
	if (!payload.size)
		conversation_lose(conversation, side);
	else if (side == REQUESTS)
		command_take(conversation, mysql, payload.data[0], bytes_from(payload, 1));
	else
		response_take(conversation, mysql, sequence, payload, size);
}

static const struct framing framing = { header_size, packet_measure, packet_take };

static void mysql_feed(struct conversation *conversation, enum side side, struct bytes data)
{
	struct mysql *mysql = conversation->state;
	framer_feed(&mysql->framers[side], &framing, conversation, side, data);
}

static bool mysql_skip(struct conversation *conversation, enum side side, uint64_t size)
{
	struct mysql *mysql = conversation->state;
	return framer_skip(&mysql->framers[side], &framing, conversation, side, size);
}

static void mysql_reset(struct conversation *conversation, enum side side)
{
	struct mysql *mysql = conversation->state;
	framer_reset(&mysql->framers[side]);
	mysql->continued[side] = false;
	if (side == RESPONSES)
		mysql->part = BETWEEN_RESPONSES;
}

static void mysql_deinit(struct conversation *conversation)
{
	struct mysql *mysql = conversation->state;
	framer_reset(&mysql->framers[REQUESTS]);
	framer_reset(&mysql->framers[RESPONSES]);
	statements_deinit(&mysql->statements);
}

const struct protocol mysql_protocol = {
	.id = PROTOCOL_MYSQL,
	.state_size = sizeof(struct mysql),
	.symmetric = true,
	.recognise = mysql_recognise,
	.feed = mysql_feed,
	.skip = mysql_skip,
	.reset = mysql_reset,
	.deinit = mysql_deinit,
};
