# Compiles each of SOURCES to PTX with NVCC and FLAGS, in the folder WORK, for the first card that
# has TF32. Its kernels must use tensor cores, and have no atomics.

foreach(source IN LISTS SOURCES)
  execute_process(COMMAND ${NVCC} ${FLAGS} -arch=compute_80 -ptx ${source} -o ${WORK}/kernels.ptx
                  COMMAND_ERROR_IS_FATAL ANY)
  file(READ ${WORK}/kernels.ptx ptx)
  if(NOT ptx MATCHES "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32")
    message(FATAL_ERROR "${source} does not use tensor cores")
  endif()
  if(ptx MATCHES "[ \t](atom|red)\\.")
    message(FATAL_ERROR "${source} uses atomics")
  endif()
endforeach()
