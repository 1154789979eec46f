find_package(Eigen3 CONFIG REQUIRED)

fedengine_library(optim *.cpp)
target_link_libraries(fedengine_optim
                      PUBLIC fedengine::engine PRIVATE fmt::fmt $<BUILD_INTERFACE:Eigen3::Eigen>)
# Eigen is unusably slow unless it is optimised. Threads are ours to hand out.
set_source_files_properties(nbn_algebra.cpp PROPERTIES
                            COMPILE_OPTIONS -O2 COMPILE_DEFINITIONS EIGEN_DONT_PARALLELIZE)
