foreach(test cluster_test.Failures cluster_test.Merging cluster_test.WatchedConfig
    install_test.Installed prometheus_test.Fleet stress_test.Crowd stress_test.Kills)
  python_test(service ${test})
endforeach()
# They count the machine's BPF objects.
set_tests_properties(service.stress_test.Crowd service.stress_test.Kills PROPERTIES RUN_SERIAL ON)
