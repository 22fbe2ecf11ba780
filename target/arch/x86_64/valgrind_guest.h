/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How Valgrind holds an x86-64 thread's registers. */
#pragma once

#include <libvex_guest_amd64.h>

#define GUEST_STATE_SIZE sizeof(VexGuestAMD64State)
#define GUEST_SP_OFFSET offsetof(VexGuestAMD64State, guest_RSP)
