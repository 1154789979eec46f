# A folder in which `fedengine` loads the host build just as it would load the real module.

set(empty ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
file(CONFIGURE OUTPUT ${empty} CONTENT "")

add_library(rehearsal_driver MODULE ${empty})
set_target_properties(rehearsal_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)

add_library(rehearsal_module MODULE ${empty})
set_target_properties(rehearsal_module PROPERTIES OUTPUT_NAME fedengine_cuda)
target_link_libraries(rehearsal_module PRIVATE fedengine_cuda_host)
target_link_options(rehearsal_module PRIVATE LINKER:--undefined=fedengine_create_cuda_backend
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/kernels/cuda/exports.map)

add_executable(rehearsal ${PROJECT_SOURCE_DIR}/tools/main.cpp)
fedengine_configure(rehearsal)
set_target_properties(rehearsal PROPERTIES OUTPUT_NAME fedengine BUILD_RPATH "$ORIGIN")
target_link_libraries(rehearsal PRIVATE fedengine_cli)
# The sanitizer calls dlopen on the program's behalf, and only the older kind of run path serves it.
target_link_options(rehearsal PRIVATE ${sanitizers} LINKER:--disable-new-dtags)
add_dependencies(rehearsal rehearsal_driver rehearsal_module)

add_test(NAME cuda_loading
         COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/check_loading.cmake)
