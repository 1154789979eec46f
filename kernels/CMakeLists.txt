find_package(hwy CONFIG REQUIRED)
find_package(TBB CONFIG REQUIRED)

fedengine_library(kernels cpu/*.cpp)
target_link_libraries(fedengine_kernels PRIVATE hwy::hwy TBB::tbb)
# No trapping math lets the compiler turn a functor's branches into blends; results are unchanged.
target_compile_options(fedengine_kernels PRIVATE -O3 -fopenmp-simd -fno-trapping-math
                       $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
# GCC 15 loses sight of the bound on a partial vector's lanes, and warns of an overrun.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 15)
  target_compile_options(fedengine_kernels PRIVATE -Wno-aggressive-loop-optimizations)
endif()

add_subdirectory(cuda)
