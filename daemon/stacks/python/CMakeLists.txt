pmud_module(USES abi)
