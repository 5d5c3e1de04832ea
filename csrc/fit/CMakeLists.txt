set(flags -fopenmp-simd -fno-math-errno -fno-trapping-math -Wno-psabi)
fitmesh_module(_fit module.cpp search.cpp rigid_icp.cpp crossings.cpp topology.cpp measures.cpp patches.cpp geodesics.cpp graph.cpp costs.cpp arap_matrices.cpp)
target_compile_options(_fit PRIVATE ${flags})
# A fused multiply-add would leave a face with two equal corners a trace of area.
set_source_files_properties(measures.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

include(../common/libraries.cmake)
fitmesh_kernels(_fit_cpu cpu.cpp ${flags})
fitmesh_cuda_kernels(fit cuda.cu)
