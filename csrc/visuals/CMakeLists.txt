fitmesh_module(_visuals module.cpp)
target_compile_options(_visuals PRIVATE -fopenmp-simd -fno-math-errno -fno-trapping-math)
