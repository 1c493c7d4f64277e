pmud_bpf_skeletons(pmud_bpf probe.bpf.c probe_fallback.bpf.c touch.bpf.c)
