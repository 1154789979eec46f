# Compiles each of SOURCES with NVCC and FLAGS, in the folder WORK, for the A100 and the H100. Its
# kernels must use tensor cores, have no atomics, and keep everything in registers.

foreach(source IN LISTS SOURCES)
  foreach(architecture 80 90)
    execute_process(COMMAND ${NVCC} ${FLAGS} -arch=compute_${architecture} -ptx ${source}
                            -o ${WORK}/kernels.ptx
                    COMMAND_ERROR_IS_FATAL ANY)
    file(READ ${WORK}/kernels.ptx ptx)
    if(NOT ptx MATCHES "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32")
      message(FATAL_ERROR "${source} does not use tensor cores")
    endif()
    if(ptx MATCHES "[ \t](atom|red)\\.")
      message(FATAL_ERROR "${source} uses atomics")
    endif()

    execute_process(COMMAND ${NVCC} ${FLAGS} -arch=sm_${architecture} -Xptxas=-v -cubin
                            ${WORK}/kernels.ptx -o ${WORK}/kernels.cubin
                    ERROR_VARIABLE report COMMAND_ERROR_IS_FATAL ANY)
    if(NOT report MATCHES "bytes spill" OR report MATCHES "[1-9][0-9]* bytes (spill|stack frame)")
      message(FATAL_ERROR "${source} spills on sm_${architecture}:\n${report}")
    endif()
  endforeach()
endforeach()
