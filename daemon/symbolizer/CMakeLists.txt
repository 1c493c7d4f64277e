pmud_module(pmud_symbolizer
  SOURCES
    debug_files.cc debug_info.cc elf_file.cc frame_rules.cc function_index.cc instruction_x86.cc
    module.cc service.cc site_planner.cc source_name.cc symbol_table.cc
  USES pmud_common PkgConfig::libdw
  PRIVATE ${LIBERTY} ${ZYDIS} ZLIB::ZLIB)
