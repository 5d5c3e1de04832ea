# The instruction sets that the ops are built for, and the flags of each.
set(levels baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  list(APPEND levels avx2 avx512)
endif()
set(baseline_flags -DFITMESH_VECTOR_BYTES=16)
set(avx2_flags -DFITMESH_VECTOR_BYTES=32 -mavx2 -mfma)
set(avx512_flags -DFITMESH_VECTOR_BYTES=64 -mavx512f -mavx512vl -mavx512dq -mfma -mprefer-vector-width=512)
