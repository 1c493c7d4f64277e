pmud_module(USES daemon/engine/patch/choice daemon/engine/patch/control)
