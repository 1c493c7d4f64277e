pmud_module(USES daemon/engine/patch/process)
