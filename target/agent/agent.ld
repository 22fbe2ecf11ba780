/* One segment of code that starts with the ELF header, and after it only zeroed data. */
ENTRY(agent_malloc)

PHDRS {
	code PT_LOAD FILEHDR PHDRS FLAGS(5);
	data PT_LOAD FLAGS(6);
	note PT_NOTE;
	frames PT_GNU_EH_FRAME;
}

SECTIONS {
	. = SIZEOF_HEADERS;
	.note.gnu.build-id : { *(.note.gnu.build-id) } :code :note
	.text : { *(.text .text.*) } :code
	HIDDEN(etext = .);
	.rodata : { *(.rodata .rodata.*) } :code
	.eh_frame_hdr : { *(.eh_frame_hdr) } :code :frames
	.eh_frame : { KEEP(*(.eh_frame)) } :code
	/* Binutils 2.46 makes its header even with no entry. An entry would bring a relocation. */
	.got.plt : { *(.got.plt) } :code
	.relocated : { *(.data .data.* .got .rela.*) } :code
	ASSERT(SIZEOF(.relocated) == 0, "the agent can have no initialized data or relocations")
	. = ALIGN(CONSTANT(MAXPAGESIZE));
	.bss : { *(.bss .bss.* COMMON) } :data
	/DISCARD/ : { *(.dynamic .dynsym .dynstr .hash .gnu.hash .interp .note.* .comment) }
}
