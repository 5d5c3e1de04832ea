fitmesh_module(_visuals module.cpp)
target_compile_options(_visuals PRIVATE -fno-math-errno -fno-trapping-math)
