/* Where runtimes keep their state on x86-64. Registers have their DWARF numbers. */
#pragma once

#define HOTSPOT_METHOD_REGISTER 3	       /* rbx, as a method is entered. */
#define HOTSPOT_SENDER_SP_REGISTER(version) 13 /* r13, likewise. */
#define HOTSPOT_BYTECODE_REGISTER 13	       /* r13, once it runs. */
/* In an interpreted frame, in words below the frame pointer. */
#define HOTSPOT_BYTECODE_SLOT(version) ((version) == 8 ? 7 : 8)
#define HOTSPOT_FRAMES_OVERLAP false

/* In the ucontext_t that lies at the stack pointer when a signal handler has returned. */
#define SIGNAL_FP_OFFSET 120
#define SIGNAL_SP_OFFSET 160
#define SIGNAL_IP_OFFSET 168

#define V8_BYTECODE_OFFSET_REGISTER 9
#define V8_BYTECODE_ARRAY_REGISTER 12
#define V8_CODE_HEADER_SIZE 128 /* Of a Code that its instructions follow. */
#define V8_BASELINE_CALLS_FOR_FRAME true

/* Every program keeps the running goroutine in TLS too. */
#define GO_TLS_FUNCTION "runtime.systemstack"
#define GO_TLS_NEEDS_C false
#define GO_REGISTER 14
/* Of runtime.cgocallback, and where that has the stack pointer of the callback before. */
#define GO_CALLBACK_FRAME_SIZE 32
#define GO_CALLBACK_SP_OFFSET 0
