# These trace Debian's Python. The part "python" of scripts/test runs them all on other releases.
foreach(test AgainstTraceback Places Interpreters Views)
  python_test(python frames_test.${test})
endforeach()
foreach(test AgainstTraceback Places Interpreters)
  python_test(python.fast frames_test.${test})
  set_property(TEST python.fast.frames_test.${test} APPEND PROPERTY ENVIRONMENT PMUD_TEST_FAST=1)
endforeach()
