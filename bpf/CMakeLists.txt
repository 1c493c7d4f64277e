pmud_bpf_skeleton(pmud_bpf probe.bpf.c)
pmud_export_headers(pmud_bpf INTERFACE)
