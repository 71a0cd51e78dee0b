#pragma once

#include <cmath>

// log(1 + e^x), in a form that does not overflow.
template <typename Real>
__host__ __device__ Real softplus_of(Real x) {
  return std::fmax(x, Real(0)) + std::log1p(std::exp(-std::fabs(x)));
}
