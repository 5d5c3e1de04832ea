include(../common/libraries.cmake)

# One library for each instruction set. Python loads the best one that the CPU can run.
function(fitmesh_cpu_level level vector_bytes)
  fitmesh_library(ops ${level} cpu.cpp -DFITMESH_VECTOR_BYTES=${vector_bytes} ${ARGN})
  if(OpenMP_CXX_FOUND)
    target_link_libraries(ops_${level} PRIVATE OpenMP::OpenMP_CXX)
  endif()
endfunction()

fitmesh_cpu_level(baseline 16)
target_sources(ops_baseline PRIVATE setup.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  fitmesh_cpu_level(avx2 32 -mavx2 -mfma)
  fitmesh_cpu_level(avx512 64 -mavx512f -mavx512vl -mavx512dq -mfma -mprefer-vector-width=512)
endif()

fitmesh_cuda_library(ops cuda.cu)
