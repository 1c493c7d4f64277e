pmud_bpf_skeletons(pmud_bpf probe.bpf.c touch.bpf.c)
