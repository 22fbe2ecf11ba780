/* Where runtimes keep their state on arm64. Registers have their DWARF numbers. */
#pragma once

#define HOTSPOT_METHOD_REGISTER 12				       /* As a method is entered. */
#define HOTSPOT_SENDER_SP_REGISTER(version) ((version) < 20 ? 13 : 19) /* Likewise. */
#define HOTSPOT_BYTECODE_REGISTER 22
/* In an interpreted frame, in words below the frame pointer. */
#define HOTSPOT_BYTECODE_SLOT(version) ((version) == 8 ? 7 : 9)
/* An interpreted callee's frame begins in the room that its caller has left for operands. */
#define HOTSPOT_FRAMES_OVERLAP true

/* From the stack pointer when a signal handler has returned: past siginfo_t, in the ucontext_t. */
#define SIGNAL_FP_OFFSET 544
#define SIGNAL_SP_OFFSET 560
#define SIGNAL_IP_OFFSET 568

#define V8_BYTECODE_OFFSET_REGISTER 19
#define V8_BYTECODE_ARRAY_REGISTER 20
#define V8_CODE_HEADER_SIZE 96 /* Of a Code that its instructions follow. */
#define V8_BASELINE_CALLS_FOR_FRAME false

/* Only a program that has C keeps the running goroutine in TLS too. */
#define GO_TLS_FUNCTION "runtime.load_g"
#define GO_TLS_NEEDS_C true
#define GO_REGISTER 28
/* Of runtime.cgocallback, and where that has the stack pointer of the callback before. */
#define GO_CALLBACK_FRAME_SIZE 48
#define GO_CALLBACK_SP_OFFSET 16
