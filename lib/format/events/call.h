/* Kinds 32-35: function calls. */
#pragma once

#define CALL_EVENTS(X)
