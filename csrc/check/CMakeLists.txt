# Checks of the native code that need no Python, for other platforms' emulators. scripts/check_platforms.sh runs them.
include(../common/libraries.cmake)
include(../ops/levels.cmake)

list(REMOVE_ITEM levels avx512)  # Many machines that run the checks lack it.
foreach(level IN LISTS levels)
  add_executable(check_${level} main.cpp)
  target_include_directories(check_${level} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_options(check_${level} PRIVATE ${FITMESH_KERNEL_FLAGS} ${${level}_flags})
endforeach()
