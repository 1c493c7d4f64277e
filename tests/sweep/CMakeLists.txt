# scripts/test --full sweep runs sweep.py, which needs this.
add_executable(planned_sites planned_sites.cc)
target_link_libraries(planned_sites PRIVATE pmud_symbolizer)
