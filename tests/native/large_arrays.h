// Checks of 64-bit indexing in the kernels.
#pragma once

#include "parallel.h"

namespace jaxops::fuzz {

// Throws unless the graph, distance and extremes kernels are right beyond element 2^31 of an array.
void check_large_arrays(const Pool& pool);

}  // namespace jaxops::fuzz
