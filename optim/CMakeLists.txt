find_package(Eigen3 CONFIG REQUIRED)

fedengine_library(optim *.cpp)
target_link_libraries(fedengine_optim PUBLIC fedengine::engine PRIVATE fmt::fmt Eigen3::Eigen)
target_compile_definitions(fedengine_optim PRIVATE FEDENGINE_NBN_BUILD=portable_build)
# At every build type, so that the standard library's small functions are inlined, and not shared
# between the two builds below. Threads are ours to hand out.
set_source_files_properties(nbn_algebra.cpp PROPERTIES
                            COMPILE_OPTIONS -O2 COMPILE_DEFINITIONS EIGEN_DONT_PARALLELIZE)

# Eigen fixes its vector instructions as it is compiled, and every x86-64 has only the narrowest.
# So NBN's algebra is built again for wider ones, under other names, and chosen when it runs.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_library(fedengine_nbn_wide OBJECT nbn_algebra.cpp)
  fedengine_configure(fedengine_nbn_wide)
  target_link_libraries(fedengine_nbn_wide PRIVATE Eigen3::Eigen)
  target_compile_options(fedengine_nbn_wide PRIVATE -mavx2 -mfma)
  target_compile_definitions(fedengine_nbn_wide PRIVATE FEDENGINE_NBN_BUILD=wide_build
                             Eigen=EigenWide)
  target_sources(fedengine_optim PRIVATE $<TARGET_OBJECTS:fedengine_nbn_wide>)
  target_compile_definitions(fedengine_optim PRIVATE FEDENGINE_NBN_WIDE_SET="AVX2")
endif()
