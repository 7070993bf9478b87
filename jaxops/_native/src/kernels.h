// The kernel registry: defining a kernel, and running one by name.
//
// A kernel checks its call, and throws std::invalid_argument if that is malformed. No value of any
// element may make it touch memory outside its arrays. The comment above each reads
// (inputs; "options") -> outputs.
#pragma once

#include "call.h"

// Starts the definition of a kernel, whose body gets `call`, and enters it in the table.
#define JAXOPS_KERNEL(name)                                                     \
  namespace {                                                                   \
  struct name##_kernel {                                                        \
    static void run(const Call& call);                                          \
  };                                                                            \
  const bool name##_is_registered = register_kernel(#name, name##_kernel::run); \
  }                                                                             \
  void name##_kernel::run(const Call& call)

namespace jaxops {

using Kernel = void (*)(const Call&);

bool register_kernel(const char* name, Kernel kernel) noexcept;

// The table of all kernels.
const std::map<std::string, Kernel>& kernels();

// Runs the kernel named by the option "kernel". The option "rank" is the rank of the first output
// without vmap. Any further leading axes are vmap's: every array has them, at full size or at size
// 1, and the kernel runs once for each item.
void run_kernel(const Call& call);

}  // namespace jaxops
