find_package(LibArchive REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

fedengine_test(datasets fedengine::datasets LibArchive::LibArchive OpenSSL::Crypto
               Threads::Threads ZLIB::ZLIB)
target_compile_definitions(datasets_tests PRIVATE
                           FEDENGINE_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
