# Kernel libraries: fitmesh/PART.VARIANT.so, with the C entry of call.h.
include_guard(GLOBAL)

set(FITMESH_CUDA AUTO CACHE STRING "AUTO builds the CUDA kernels if it can, ON insists, OFF skips them")
set(FITMESH_CUDA_CODE "sm_75,sm_80,sm_90,compute_75" CACHE STRING "GPUs to compile for; newer ones use the PTX")
find_program(FITMESH_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)

function(fitmesh_library part variant source)
  set(target ${part}_${variant})
  add_library(${target} MODULE ${source})
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${part}.${variant} SUFFIX .so
                                             CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
  # Square roots vectorise only without errno, and kernels view one array as numbers, vectors and packs.
  target_compile_options(${target} PRIVATE -fno-math-errno -fno-strict-aliasing ${ARGN})
  install(TARGETS ${target} LIBRARY DESTINATION fitmesh)
endfunction()

# Builds a .cu file twice: for the host (PART.emulated.so) and, where nvcc works, for the GPU (PART.cuda.so).
function(fitmesh_cuda_library part source)
  set_source_files_properties(${source} PROPERTIES LANGUAGE CXX)
  fitmesh_library(${part} emulated ${source} -xc++ -O1)

  if(NOT FITMESH_CUDA OR ((NOT FITMESH_NVCC OR WIN32) AND FITMESH_CUDA STREQUAL "AUTO"))
    message(STATUS "Building ${part} without CUDA")
    return()
  elseif(NOT FITMESH_NVCC)
    message(FATAL_ERROR "FITMESH_CUDA is ON, but nvcc is neither on the PATH nor in CUDA_HOME.")
  endif()
  # CMake's own CUDA support would stop the whole install when nvcc fails, so a script runs it.
  set(library "${CMAKE_CURRENT_BINARY_DIR}/${part}.cuda.so")
  file(GLOB headers "${CMAKE_CURRENT_SOURCE_DIR}/*.h" "${PROJECT_SOURCE_DIR}/common/*.h")
  add_custom_command(
    OUTPUT "${library}.log"
    COMMAND "${CMAKE_COMMAND}" "-DNVCC=${FITMESH_NVCC}" "-DMODE=${FITMESH_CUDA}" "-DCODE=${FITMESH_CUDA_CODE}"
            "-DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/${source}" "-DLIBRARY=${library}"
            -P "${PROJECT_SOURCE_DIR}/common/nvcc.cmake"
    DEPENDS ${source} ${headers} "${PROJECT_SOURCE_DIR}/common/nvcc.cmake"
    VERBATIM)
  add_custom_target(${part}_cuda ALL DEPENDS "${library}.log")
  install(FILES "${library}" "${library}.log" DESTINATION fitmesh OPTIONAL)
endfunction()
