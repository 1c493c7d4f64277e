# real_runtimes_test.py runs in a guest: see scripts/test.
foreach(test by_name_test.Containers by_name_test.Pods by_name_test.StandingProbes)
  python_test(containers ${test})
  set_property(TEST containers.${test} APPEND PROPERTY ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/service)
endforeach()
