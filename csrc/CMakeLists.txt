cmake_minimum_required(VERSION 3.18)
project(fitmesh LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(MSVC OR NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "fit-mesh needs GCC or Clang for their vector types, and this compiler is ${CMAKE_CXX_COMPILER_ID}. "
                      "Install a wheel of fit-mesh. To build it on Windows, install MinGW-w64, and set the "
                      "environment variables CMAKE_GENERATOR=Ninja and CXX=g++.")
endif()
if(MINGW)
  # GCC does not align the stack for AVX on Windows, and users have none of its runtime libraries.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
  add_link_options(-static)
endif()

find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)
link_libraries(Threads::Threads)

# An extension module of the fitmesh package. NOMINSIZE keeps -O3, which nanobind would replace by -Os.
function(fitmesh_module name)
  nanobind_add_module(${name} NOMINSIZE ${ARGN})
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  install(TARGETS ${name} LIBRARY DESTINATION fitmesh COMPONENT ${name})
endfunction()

set(FITMESH_PARTS "ops;fit;trials;visuals;io" CACHE STRING "The folders to build")
foreach(part IN LISTS FITMESH_PARTS)
  add_subdirectory(${part})
endforeach()
