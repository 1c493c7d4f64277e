pmud_module(
  MAY_USE_BPF
  USES common daemon/async daemon/engine daemon/engine/uprobe daemon/plan daemon/stacks daemon/state
    trace)
