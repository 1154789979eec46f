# Everything that the build and its tests need, for machines without root:
#   micromamba create -f environment.yml && micromamba activate fedengine
name: fedengine
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake
  - ninja
  - pkg-config
  - cli11
  - eigen
  - fmt
  - icu
  - isa-l
  - libarchive
  - libcurl
  - libhwy
  - libjpeg-turbo
  - libpng
  - nlohmann_json
  - openmpi
  - openssl
  - tbb-devel
  - tomlplusplus
  - zlib
  # For the tests.
  - catch2
  - python
