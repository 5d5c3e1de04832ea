// The ops on a CPU. This is compiled once for each instruction set.
#include "ops/cpu.h"

#include "ops/kernels.h"

FITMESH_KERNELS(module) { fitmesh::bind_ops<fitmesh::Cpu>(module); }
