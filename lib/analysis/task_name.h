/* A thread's name in rows. JSON has the kernel's name and the title; people get the better one. */
#pragma once

#include "model/model.h"
#include "query/rows.h"

/* clang-format off */
#define TASK_NAME_COLUMNS(heading) \
	{ "comm", NULL, CELL_TEXT }, { "title", NULL, CELL_TEXT }, { NULL, heading, CELL_TEXT }
/* clang-format on */

#define task_name_cells(task) \
	cell_text((task)->comm), cell_text(task_title(task)), cell_text(task_name(task))
