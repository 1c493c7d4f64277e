pmud_module(USES abi common common/os daemon/files)
