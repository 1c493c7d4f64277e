set(out ${PROJECT_BINARY_DIR}/generated/protobuf)
file(MAKE_DIRECTORY ${out}/proto)

foreach(schema control cri pprof symbolizer trace)
  add_custom_command(
    OUTPUT ${out}/proto/${schema}.pb.cc ${out}/proto/${schema}.pb.h
    COMMAND ${PROTOC} --cpp_out=lite:${out}/proto -I ${CMAKE_CURRENT_SOURCE_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/${schema}.proto
    DEPENDS ${schema}.proto trace.proto)
  list(APPEND sources ${out}/proto/${schema}.pb.cc)
endforeach()

add_library(pmud_proto STATIC ${sources})
target_include_directories(pmud_proto SYSTEM PUBLIC ${out})
target_link_libraries(pmud_proto PUBLIC ${PROTOBUF})
# The Debian library is built without its debug checks, and the inline code must match.
target_compile_definitions(pmud_proto PUBLIC NDEBUG)
