# `cpack` makes one archive of everything. `cpack -G DEB` makes a package of each component, so that
# only those who want a module get its libraries.

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME fedengine-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The fedengine project")
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_ALL runtime development ${modules})
set(CPACK_SOURCE_GENERATOR "")

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(runtime "fedengine (= ${PROJECT_VERSION})")

set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME fedengine)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The command, the C library and the manual.")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS dataset-fashion-mnist)

set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME fedengine-dev)
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION "The headers, the C++ libraries and the CMake package.")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
string(JOIN ", " CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS ${runtime} libarchive-dev
       "libcurl4-openssl-dev | libcurl-dev" libfmt-dev libhwy-dev libicu-dev libisal-dev libjpeg-dev
       libpng-dev libssl-dev libtbb-dev libtomlplusplus-dev zlib1g-dev)

set(CPACK_DEBIAN_MPI_DESCRIPTION "The module that spreads a run over MPI ranks.")
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS ${runtime})

# NVIDIA's libraries often come from outside apt, so no package of them can be named.
set(CPACK_DEBIAN_CUDA_DESCRIPTION "The CUDA back end. It needs NVIDIA's driver, cuBLAS and cuDNN.")
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS ${runtime})
set(CPACK_DEBIAN_CUDA_PACKAGE_SHLIBDEPS OFF)

include(CPack)
