include(../common/libraries.cmake)
fitmesh_kernels(_trials_cpu cpu.cpp -fopenmp-simd -fno-trapping-math -Wno-psabi)
fitmesh_cuda_kernels(trials cuda.cu)
