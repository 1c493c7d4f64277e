pmud_module(
  USES daemon/engine daemon/engine/patch/process
  PRIVATE pmud_daemon_plan_review)
