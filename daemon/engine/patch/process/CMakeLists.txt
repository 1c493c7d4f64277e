pmud_module(USES daemon/engine/patch/agent proto)
