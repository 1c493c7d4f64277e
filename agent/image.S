/* Puts the agent's image into the daemon, as data. */
	.section .rodata
	.globl pmud_agent_image, pmud_agent_image_end
pmud_agent_image:
	.incbin "agent.bin"
pmud_agent_image_end:

	.section .note.GNU-stack, "", %progbits
