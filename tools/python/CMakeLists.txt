# The Python package. In the build tree it can be imported from python/, and its install component
# is what a wheel holds.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# nanobind's own sources are not for our linter.
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
nanobind_add_module(fedengine_python NB_SUPPRESS_WARNINGS PROTECT_STACK NOSTRIP
                    commands.cpp model.cpp module.cpp)
fedengine_configure(fedengine_python)
target_link_libraries(fedengine_python PRIVATE fedengine::cli fmt::fmt)
target_compile_definitions(fedengine_python PRIVATE FEDENGINE_VERSION="${PROJECT_VERSION}")
# The library's symbols then cannot meet those of another extension.
target_link_options(fedengine_python PRIVATE LINKER:--exclude-libs,ALL)
# Under conda's Python, the newer kind of run path would mix the system's libraries with conda's:
# it hides the interpreter's path from ours, but not from those that they load.
target_link_options(fedengine_python PRIVATE LINKER:--disable-new-dtags)

set(package ${PROJECT_BINARY_DIR}/python/fedengine)
set_target_properties(fedengine_python PROPERTIES OUTPUT_NAME _core EXPORT_COMPILE_COMMANDS ON
                                                  LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(fedengine_python fedengine)

file(GLOB sources CONFIGURE_DEPENDS fedengine/*.py fedengine/*.pyi fedengine/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS sources ITEMS ${PROJECT_BINARY_DIR}/fedengine)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

# The extension and the command both load modules from beside themselves.
set(binaries fedengine_python fedengine)
fedengine_run_path(fedengine_python $ORIGIN)
foreach(module fedengine_cuda fedengine_mpi)
  if(TARGET ${module})
    list(APPEND binaries ${module})
    add_dependencies(fedengine_python ${module})
    file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib${module}.so ${package}/lib${module}.so SYMBOLIC)
  endif()
endforeach()
install(TARGETS ${binaries} DESTINATION fedengine COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${sources} DESTINATION fedengine COMPONENT python EXCLUDE_FROM_ALL)

if(FEDENGINE_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/python ${PROJECT_BINARY_DIR}/tests/python)
endif()
