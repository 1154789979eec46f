# The package is imported from the build tree. Flower's processes take the longest, so they are a
# test of their own, which can run beside the others.
set(pytest ${Python_EXECUTABLE} -m pytest -q -W error -p no:cacheprovider)
set(flower ${CMAKE_CURRENT_SOURCE_DIR}/test_flower.py)
add_test(NAME python COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR} --ignore=${flower})
add_test(NAME flower COMMAND ${pytest} ${flower})
set_tests_properties(python flower PROPERTIES TIMEOUT 600
                     ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
