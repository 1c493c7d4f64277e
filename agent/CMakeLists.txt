# The code that the patch engine maps into a target. It is linked as a flat image, agent.bin.
add_library(pmud_agent_objects OBJECT agent.c entry_${PMUD_ARCH}.S)
target_include_directories(pmud_agent_objects PRIVATE
  $<TARGET_PROPERTY:pmud_abi,INTERFACE_INCLUDE_DIRECTORIES>)
file(GLOB headers CONFIGURE_DEPENDS *.h)
pmud_export_headers(pmud_agent_objects PRIVATE ${headers})
set(options_for_x86 -mprfchw -fcf-protection=none)
set(options_for_arm64 -mno-outline-atomics -mbranch-protection=none -mcmodel=tiny)
# It must leave the vector registers alone, and has neither libc nor thread-local memory.
target_compile_options(pmud_agent_objects PRIVATE
  -O2 -Wall -Wextra -Wshadow -fPIE -ffreestanding -mgeneral-regs-only -fno-stack-protector
  -fno-asynchronous-unwind-tables -fno-strict-aliasing ${options_for_${PMUD_ARCH}})

set(image ${CMAKE_CURRENT_BINARY_DIR}/agent.bin)
add_custom_command(
  OUTPUT ${image}
  COMMAND ${CMAKE_LINKER} -T ${CMAKE_CURRENT_SOURCE_DIR}/agent.ld -o agent.elf
          $<TARGET_OBJECTS:pmud_agent_objects>
  COMMAND ${CMAKE_OBJCOPY} -O binary agent.elf ${image}
  DEPENDS agent.ld pmud_agent_objects $<TARGET_OBJECTS:pmud_agent_objects>
  COMMAND_EXPAND_LISTS)

# This library has the image as the bytes from pmud_agent_image to pmud_agent_image_end.
add_library(pmud_agent STATIC image.S ${image})
set_source_files_properties(image.S PROPERTIES
  OBJECT_DEPENDS ${image} COMPILE_OPTIONS -Wa,-I${CMAKE_CURRENT_BINARY_DIR})
