# Compiles SOURCE into LIBRARY, the module NAME. LOG keeps nvcc's output: registers and spills, or why it failed.
file(REMOVE "${LIBRARY}" "${LOG}")
list(TRANSFORM INCLUDES PREPEND -I)
execute_process(
  COMMAND "${NVCC}" -std=c++17 -O2 -DNDEBUG -arch=compute_75 -code=${CODE} --shared --resource-usage
          -Xcompiler=-fPIC,-fvisibility=hidden -DFITMESH_MODULE=${NAME} ${INCLUDES} "${SOURCE}" "${NANOBIND}" -o "${LIBRARY}"
  RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
if(failed AND MODE STREQUAL "AUTO")
  file(REMOVE "${LIBRARY}")
  message(WARNING "nvcc failed, so CUDA tensors will use plain PyTorch:\n${log}")
elseif(failed)
  message(FATAL_ERROR "nvcc failed:\n${log}")
endif()
file(WRITE "${LOG}" "${log}")
