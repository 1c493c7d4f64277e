pmud_module(
  USES common common/os daemon/access daemon/async daemon/engine/patch/memory daemon/files
       daemon/symbols proto)
