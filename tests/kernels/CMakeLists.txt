fedengine_test(kernels fedengine::conformance)
target_compile_definitions(kernels_tests PRIVATE FEDENGINE_KERNELS="${PROJECT_SOURCE_DIR}/kernels")
