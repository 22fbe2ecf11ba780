/* Kinds 48-55: Intel PT. */
#pragma once

#define PT_EVENTS(X)
