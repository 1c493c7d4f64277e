# scripts/test --full sweep runs sweep.py, which needs this.
add_executable(planned_sites planned_sites.cc)
pmud_use(planned_sites symbolizer)
