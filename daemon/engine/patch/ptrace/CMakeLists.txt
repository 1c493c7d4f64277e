pmud_module(USES common common/os daemon/engine/patch/memory)
