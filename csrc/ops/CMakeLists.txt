include(../common/libraries.cmake)
include(levels.cmake)

# One module for each instruction set. Python imports the best one that the CPU can run.
foreach(level IN LISTS levels)
  fitmesh_kernels(_ops_${level} cpu.cpp ${${level}_flags})
endforeach()
fitmesh_kernels(_ops_setup setup.cpp)
fitmesh_cuda_kernels(ops cuda.cu)
