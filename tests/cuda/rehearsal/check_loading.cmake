# Run in the rehearsal's folder: the program uses a module that loads, and reports one that does not.

function(expect folder device wanted_code pattern)
  execute_process(COMMAND ${folder}/fedengine check --device ${device} --only batch_mean
                  RESULT_VARIABLE code OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT code STREQUAL wanted_code OR NOT output MATCHES "${pattern}")
    message(FATAL_ERROR "--device ${device} in ${folder} gave exit code ${code} and:\n${output}")
  endif()
endfunction()

set(passed "CUDA host build .TF32.: [0-9]+ of [0-9]+ cases passed")
expect(. cuda 0 "as asked.*${passed}")
expect(. auto 0 "a GPU was found.*${passed}")

file(REMOVE_RECURSE broken)
file(COPY fedengine libcuda.so.1 DESTINATION broken)
file(WRITE broken/libfedengine_cuda.so "")
set(cause "there is an NVIDIA driver, but .* did not load: .*broken/libfedengine_cuda.so")
expect(broken cuda 2 "cannot use CUDA: ${cause}")
expect(broken auto 0 "Device: CPU.*${cause}")
