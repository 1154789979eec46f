find_package(ZLIB REQUIRED)

fedengine_library(federated *.cpp algorithms/*.cpp matching/*.cpp)
target_link_libraries(fedengine_federated
                      PUBLIC fedengine::nn fedengine::optim fedengine::datasets
                      PRIVATE fmt::fmt ZLIB::ZLIB)
# For the two inner loops of matching. Clang leaves one of them scalar, which costs only time.
target_compile_options(fedengine_federated PRIVATE -fopenmp-simd
                       $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)

add_subdirectory(api)

# The whole library under one name.
add_library(fedengine_all INTERFACE)
add_library(fedengine::fedengine ALIAS fedengine_all)
set_target_properties(fedengine_all PROPERTIES EXPORT_NAME fedengine)
target_link_libraries(fedengine_all INTERFACE fedengine::api)
