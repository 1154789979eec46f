find_package(CURL REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(ISAL REQUIRED)
find_package(JPEG REQUIRED)
find_package(LibArchive REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PNG REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

fedengine_library(datasets *.cpp)
target_link_libraries(fedengine_datasets
                      PUBLIC fedengine::engine
                      PRIVATE fmt::fmt CURL::libcurl ICU::uc JPEG::JPEG LibArchive::LibArchive
                              $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> OpenSSL::Crypto
                              PNG::PNG Threads::Threads ZLIB::ZLIB ISAL::isal)
