#pragma once

#include "parallel.h"

namespace jaxops::fuzz {

// Throws unless graphs, distances and extremes are right beyond element 2^31 of an array.
void check_vast_arrays(const Pool& pool);

}  // namespace jaxops::fuzz
