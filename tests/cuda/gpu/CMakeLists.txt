# The real module, in a program with neither the stand-ins nor the sanitizer, which CUDA refuses.
fedengine_test(gpu fedengine::conformance ${CMAKE_DL_LIBS})

add_test(NAME gpu_op_cases COMMAND gpu_tests [card])
set_tests_properties(gpu_op_cases PROPERTIES SKIP_REGULAR_EXPRESSION "there is no GPU to test")
