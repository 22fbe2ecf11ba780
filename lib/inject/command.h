/*
 * Holds a child of the caller at the start of the program that it executes, where it can be changed
 * before it has done anything. If the caller dies, the child goes on.
 */
#pragma once

#include "inject/inject.h"

/* Before the child's exec. A set-id program would lose its rights. */
struct tracer_error *command_seize(uint32_t pid);
/* Runs it to the end of its next system call of that number. ESRCH if it has exited first. */
struct tracer_error *command_run_past(uint32_t pid, long syscall);
/* inject_open() for it. Its pauses stop nothing, and it is still held after the close. */
struct tracer_error *command_open(uint32_t pid, struct inject **ret);
/* Also after an error. */
void command_release(uint32_t pid);
