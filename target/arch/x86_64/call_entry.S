/*
 * What a trampoline calls, with the site in rdi. It has stepped over the red zone and pushed the
 * program's rdi. This saves all else that C code may change, as a struct call_registers.
 */
	.macro save register
	push \register
	.cfi_adjust_cfa_offset 8
	.endm

	.macro restore register
	pop \register
	.cfi_adjust_cfa_offset -8
	.endm

	.text
	.globl tracer_call_hook
	.type tracer_call_hook, @function
	.p2align 4
tracer_call_hook:
	.cfi_startproc
	endbr64
	save %rax
	/* popf takes several times as long as these and their undoing. */
	lahf
	seto %al
	save %rax
	save %r11
	save %r10
	save %r9
	save %r8
	save %rcx
	save %rdx
	save %rsi
	mov %rsp, %rsi
	call tracer_call_record
	restore %rsi
	restore %rdx
	restore %rcx
	restore %r8
	restore %r9
	restore %r10
	restore %r11
	restore %rax
	add $127, %al /* Overflows if it is 1. */
	sahf
	restore %rax
	ret
	.cfi_endproc
	.size tracer_call_hook, . - tracer_call_hook

	.section .note.GNU-stack, "", @progbits
