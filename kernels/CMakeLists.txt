find_package(hwy CONFIG REQUIRED)
find_package(TBB CONFIG REQUIRED)

fedengine_library(kernels cpu/*.cpp)
target_link_libraries(fedengine_kernels PRIVATE hwy::hwy TBB::tbb)
# No trapping math lets the compiler turn a functor's branches into blends; results are unchanged.
target_compile_options(fedengine_kernels PRIVATE -O3 -fopenmp-simd -fno-trapping-math
                       $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)

add_subdirectory(cuda)
