/*
 * Jansson is never told that an allocation failed: its parser then reads past its buffer, and a
 * key that is silently missing from a request changes what the request means.
 */
#pragma once

/*
 * Call it first in main(). Sets memory aside, to give up when Jansson finds no other; when that is
 * not enough either, calls exhausted, which must end the process.
 */
void json_memory_init(void (*exhausted)(void));
