/* The agent is a flat image of code and constants. It has no variables, and runs at any address. */
SECTIONS {
	. = 0;
	.text : { *(.text.entry) *(.text .text.*) *(.rodata .rodata.*) }
	.variables : { *(.data .data.* .bss .bss.* .got .got.*) }
	/DISCARD/ : { *(*) }
}
ASSERT(SIZEOF(.variables) == 0, "the agent may have no variables")
