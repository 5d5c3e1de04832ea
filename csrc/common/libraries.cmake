# Kernel modules: fitmesh._PART_VARIANT, bound by bind.h.
include_guard(GLOBAL)

set(FITMESH_CUDA AUTO CACHE STRING "AUTO builds the CUDA kernels if it can, ON insists, OFF skips them")
set(FITMESH_CUDA_CODE "sm_75,sm_80,sm_90,compute_75" CACHE STRING "GPUs to compile for; newer ones use the PTX")
find_program(FITMESH_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)

# Square roots vectorise only without errno, and kernels view one array as numbers, vectors and packs.
set(FITMESH_KERNEL_FLAGS -fno-math-errno -fno-strict-aliasing CACHE INTERNAL "")

function(fitmesh_kernels name source)
  fitmesh_module(${name} ${source})
  target_compile_options(${name} PRIVATE -DFITMESH_MODULE=${name} ${FITMESH_KERNEL_FLAGS} ${ARGN})
endfunction()

# Builds a .cu file twice: for the host (_PART_emulated) and, where nvcc works, for the GPU (_PART_cuda).
function(fitmesh_cuda_kernels part source)
  set_source_files_properties(${source} PROPERTIES LANGUAGE CXX)
  fitmesh_kernels(_${part}_emulated ${source} -xc++ -O1)

  if(NOT FITMESH_CUDA OR ((NOT FITMESH_NVCC OR WIN32) AND FITMESH_CUDA STREQUAL "AUTO"))
    message(STATUS "Building ${part} without CUDA")
    return()
  elseif(NOT FITMESH_NVCC)
    message(FATAL_ERROR "FITMESH_CUDA is ON, but nvcc is neither on the PATH nor in CUDA_HOME.")
  endif()
  # CMake's own CUDA support would stop the whole install when nvcc fails, so a script runs it.
  set(name _${part}_cuda)
  set(library "${CMAKE_CURRENT_BINARY_DIR}/${name}$<TARGET_FILE_SUFFIX:_${part}_emulated>")
  set(log "${CMAKE_CURRENT_BINARY_DIR}/${name}.log")
  file(GLOB headers "${PROJECT_SOURCE_DIR}/*/*.h")
  add_custom_command(
    OUTPUT "${log}"
    COMMAND "${CMAKE_COMMAND}" "-DNVCC=${FITMESH_NVCC}" "-DMODE=${FITMESH_CUDA}" "-DCODE=${FITMESH_CUDA_CODE}"
            "-DNAME=${name}" "-DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/${source}" "-DLIBRARY=${library}" "-DLOG=${log}"
            "-DINCLUDES=$<TARGET_PROPERTY:_${part}_emulated,INCLUDE_DIRECTORIES>"
            "-DNANOBIND=$<TARGET_FILE:nanobind-static>" -P "${PROJECT_SOURCE_DIR}/common/nvcc.cmake"
    DEPENDS ${source} ${headers} nanobind-static "${PROJECT_SOURCE_DIR}/common/nvcc.cmake"
    VERBATIM)
  add_custom_target(${name} ALL DEPENDS "${log}")
  install(FILES "${library}" "${log}" DESTINATION fitmesh OPTIONAL)
endfunction()
