foreach(test values_test.Cxx values_test.Go values_test.Rust values_test.ThreadLocals
    signatures_test.Signatures)
  python_test(values ${test})
endforeach()
