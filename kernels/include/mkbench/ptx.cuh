// Thin wrappers for the PTX that the kernels use. All of it needs sm_90 or later.
// A shared-memory address is the 32-bit offset that shared_address() gives.
#pragma once

#include "ptx/barriers.cuh"
#include "ptx/clusters.cuh"
#include "ptx/copies.cuh"
#include "ptx/global.cuh"
#include "ptx/registers.cuh"
