# find_package(fedengine [COMPONENTS ...]) looks for the libraries that those parts link, and no
# others. Without components it stands for all of them.

include(CMakeFindDependencyMacro)

set(_fedengine_parts ${fedengine_FIND_COMPONENTS})
if(NOT _fedengine_parts)
  set(_fedengine_parts fedengine)
endif()

if(_fedengine_parts MATCHES "kernels|engine|nn|optim|datasets|federated|api")
  find_dependency(fmt)
  find_dependency(hwy CONFIG)
  find_dependency(TBB CONFIG)
endif()

if(_fedengine_parts MATCHES "datasets|federated|api|fedengine")
  find_dependency(CURL)
  find_dependency(ICU COMPONENTS uc)
  find_dependency(JPEG)
  find_dependency(LibArchive)
  find_dependency(OpenSSL)
  find_dependency(PNG)
  find_dependency(Threads)
  find_dependency(tomlplusplus CONFIG)
  find_dependency(ZLIB)
  list(PREPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
  find_dependency(ISAL)
  list(POP_FRONT CMAKE_MODULE_PATH)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/fedengineTargets.cmake)

foreach(_fedengine_part IN LISTS _fedengine_parts)
  if(TARGET fedengine::${_fedengine_part})
    set(fedengine_${_fedengine_part}_FOUND TRUE)
  elseif(fedengine_FIND_REQUIRED_${_fedengine_part})
    set(fedengine_FOUND FALSE)
    set(fedengine_NOT_FOUND_MESSAGE "fedengine has no part called '${_fedengine_part}'")
  endif()
endforeach()
unset(_fedengine_parts)
