#pragma once

/* All of an aligned run of this size is readable or none of it, on every architecture. */
#define SMALLEST_PAGE_SIZE 4096
