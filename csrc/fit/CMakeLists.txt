fitmesh_module(_fit module.cpp search.cpp geodesics.cpp solvers.cpp)
target_compile_options(_fit PRIVATE -fopenmp-simd -fno-math-errno -fno-trapping-math $<$<CXX_COMPILER_ID:GNU>:-Wno-psabi>)

include(../common/libraries.cmake)
fitmesh_cuda_library(fit cuda.cu)
