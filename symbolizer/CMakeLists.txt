pmud_module(pmud_symbolizer
  SOURCES
    body_planner.cc caveats.cc debug_files.cc debug_info.cc dwarf_file.cc elf_file.cc exit_search.cc
    frame_rules.cc function_index.cc go_module.cc go_table.cc go_wrappers.cc got_slots.cc
    hidden_code.cc ifunc_trial.cc ifuncs.cc inline_index.cc jump_tables.cc landing_pads.cc
    markers.cc mini_debug_info.cc module.cc places.cc privileges.cc relocations.cc service.cc
    site_check.cc site_planner.cc sites.cc source_lines.cc source_name.cc symbol_table.cc vetting.cc
    zstd_sections.cc
    disguised_exits_${PMUD_ARCH}.cc instruction_${PMUD_ARCH}.cc marker_operand_${PMUD_ARCH}.cc
    prologue_${PMUD_ARCH}.cc
    values/arrays.cc values/compiler.cc values/convention.cc values/evaluator.cc values/locations.cc
    values/members.cc values/operand.cc values/operators.cc values/scope.cc values/source_type.cc
    values/names.cc values/producer.cc values/result_register_${PMUD_ARCH}.cc values/scope_lookup.cc
    values/step_builder.cc values/storage.cc
  USES pmud_common PkgConfig::libdw
  PRIVATE ${LIBERTY} ${DISASSEMBLER} PkgConfig::libseccomp LibLZMA::LibLZMA ZLIB::ZLIB)
