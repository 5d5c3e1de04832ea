# Checks of the native code that need no Python, for other platforms' emulators. scripts/check_platforms.sh runs them.
add_executable(check main.cpp)
target_include_directories(check PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(check PRIVATE ${CMAKE_DL_LIBS})
