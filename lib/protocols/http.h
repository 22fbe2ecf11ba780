/* What HTTP/1 and HTTP/2 share. */
#pragma once

#include "protocols/http_path.h"

/* "GET /users/{id}". A method that is not a registered one shows as "OTHER". */
void http_name_put(struct name *name, struct path_tree *paths, struct bytes method,
		   struct bytes target);
/* REQUEST_LONG_POLL if the query is a well-known way to ask for one, else 0. */
unsigned http_request_flags(struct bytes method, struct bytes target);

static inline bool http_status_is_error(uint32_t status)
{
	return status >= 400;
}
