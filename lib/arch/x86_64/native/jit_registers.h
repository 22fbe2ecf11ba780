/* The DWARF numbers of the registers to which interpreters give a role on x86-64. */
#pragma once

#define HOTSPOT_METHOD_REGISTER 3     /* rbx, as a method is entered. */
#define HOTSPOT_SENDER_SP_REGISTER 13 /* r13, likewise. */
#define HOTSPOT_BYTECODE_REGISTER 13  /* r13, once it runs. */

/* In the ucontext_t that lies at the stack pointer when a signal handler has returned. */
#define SIGNAL_FP_OFFSET 120
#define SIGNAL_SP_OFFSET 160
#define SIGNAL_IP_OFFSET 168

#define V8_BYTECODE_OFFSET_REGISTER 9
#define V8_BYTECODE_ARRAY_REGISTER 12
