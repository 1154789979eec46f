find_package(LibArchive REQUIRED)
find_package(TBB CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

fedengine_library(fuzz *targets.cpp)
target_compile_definitions(fedengine_fuzz PRIVATE
                           FEDENGINE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
target_link_libraries(fedengine_fuzz
                      PUBLIC fedengine::cli fmt::fmt LibArchive::LibArchive ZLIB::ZLIB)

if(FEDENGINE_TESTS)
  fedengine_test(fuzz fedengine::fuzz)
  target_compile_options(fedengine_fuzz PRIVATE $<$<CONFIG:Release>:-O0>)
endif()

# An object in every build of the tests, so that it is linted and cannot go stale.
add_library(fedengine_fuzzer OBJECT fuzzer.cpp)
fedengine_configure(fedengine_fuzzer)
target_link_libraries(fedengine_fuzzer PUBLIC fedengine::fuzz TBB::tbb)
# MemoryPool::take() and give_back(), which fuzzer.cpp replaces.
set(take _ZN9fedengine10MemoryPool4takeEm)
set(give _ZN9fedengine10MemoryPool9give_backEPvm)
target_compile_definitions(fedengine_fuzzer PRIVATE FEDENGINE_POOL_TAKE="${take}"
                                                    FEDENGINE_POOL_GIVE="${give}")

if(NOT FEDENGINE_FUZZ)
  return()
endif()

set(checks -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
foreach(library engine nn datasets federated api report cli)
  target_compile_options(fedengine_${library} PRIVATE -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS
                         ${checks} -fsanitize=fuzzer-no-link)
endforeach()
# The targets' own code would only add paths that lead nowhere.
target_compile_options(fedengine_fuzz PRIVATE -O1 -gline-tables-only ${checks})
# No kernel reads a file, and they are most of a build's time.
target_compile_options(fedengine_kernels PRIVATE -O0)

add_executable(fuzzer)
target_link_libraries(fuzzer PRIVATE fedengine_fuzzer)
target_link_options(fuzzer PRIVATE ${checks} -fsanitize=fuzzer LINKER:--wrap=${take},--wrap=${give})
set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
