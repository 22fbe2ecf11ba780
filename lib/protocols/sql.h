/* Turns a statement into its shape: SELECT * FROM t WHERE id IN (1, 2) becomes ... id IN (?). */
#pragma once

#include "base/map.h"
#include "protocols/name.h"

#define SQL_TEXT_LIMIT 4096 /* How much of a statement is worth reading. */

enum sql_dialect {
	SQL_POSTGRES,
	SQL_MYSQL,
};

/* Appends the statement without its literals and comments. The text may be cut off anywhere. */
void sql_shape_put(struct name *name, struct bytes text, enum sql_dialect dialect);

/* Whether the text starts as a statement does: with a keyword, a comment or a bracket. */
enum verdict sql_recognise(struct bytes text);

/* The shapes of a connection's prepared statements, by a number. A zeroed one is empty. */
struct statements {
	struct map shapes;
};

/* Replaces what had that number. Beyond a limit, new ones are not kept. */
void statements_put(struct statements *statements, uint64_t number, struct bytes shape);
/* Empty if it is unknown. It lasts until the next change. */
struct bytes statements_get(const struct statements *statements, uint64_t number);
void statements_remove(struct statements *statements, uint64_t number);
void statements_deinit(struct statements *statements);

/* The name of a request that runs one whose text went by before the attach. */
#define SQL_UNKNOWN_STATEMENT "EXECUTE (prepared earlier)"
