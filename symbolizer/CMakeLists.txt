# Each folder uses only those above it.
add_subdirectory(arch)    # instructions and registers
add_subdirectory(elf)     # segments, sections, relocations and debug files
add_subdirectory(names)   # functions, by name and by address
add_subdirectory(usdt)    # USDT markers and their arguments
add_subdirectory(dwarf)   # source lines, inlined calls and unwind rules
add_subdirectory(frames)  # unwind rules for code that has no unwind table
add_subdirectory(sites)   # which instructions are safe to probe, and where functions exit
add_subdirectory(patches) # how to write jumps over instructions, for the patch engine
add_subdirectory(module)  # all of the above for one file, read on demand
add_subdirectory(values)  # where variables are
add_subdirectory(specs)   # from a SPEC to its sites
add_subdirectory(python)  # which files hold CPython, and the names of its frames

# The sandboxed processes themselves.
pmud_module(
  USES common common/os expr proto symbolizer/module symbolizer/python symbolizer/specs
  PRIVATE PkgConfig::libseccomp)
