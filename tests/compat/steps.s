# What the kept instruction traces are of: ten calls of `store`, which writes 10 down to 1.
	.globl _start
	.type _start, @function
_start:	mov $10, %ebx
1:	call store
	dec %ebx
	jnz 1b
	mov $60, %eax
	xor %edi, %edi
	syscall
	.size _start, . - _start

	.type store, @function
store:	mov %ebx, cell(%rip)
	ret
	.size store, . - store

	.data
	.type cell, @object
cell:	.long 0
	.size cell, 4

	.section .note.GNU-stack, "", @progbits
