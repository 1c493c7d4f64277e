add_subdirectory(symbolizer)
add_subdirectory(capture)
add_subdirectory(session)
add_subdirectory(config)
add_subdirectory(fleet)
add_subdirectory(server)

add_executable(pmud main.cc)
target_link_libraries(pmud PRIVATE pmud_server pmud_symbolizer CLI11::CLI11)
