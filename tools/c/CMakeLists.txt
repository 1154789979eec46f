add_library(fedengine_c SHARED fedengine.cpp)
add_library(fedengine::c ALIAS fedengine_c)
fedengine_configure(fedengine_c)
target_compile_definitions(fedengine_c PRIVATE FEDENGINE_VERSION="${PROJECT_VERSION}")
target_link_libraries(fedengine_c PRIVATE fedengine::fedengine fmt::fmt)
# It calls no reader of data files, so it needs none of their libraries.
target_link_options(fedengine_c PRIVATE LINKER:--as-needed LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(fedengine_c PROPERTIES
  OUTPUT_NAME fedengine
  EXPORT_NAME c
  VERSION ${PROJECT_VERSION}
  SOVERSION 0  # Raise it whenever a struct or a function changes.
  INTERFACE_COMPILE_FEATURES ""
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/fedengine.h
     ${FEDENGINE_INCLUDE_DIR}/fedengine/fedengine.h SYMBOLIC)
