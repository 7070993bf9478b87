// A kernel's own memory. It is counted, since XLA's analysis cannot see it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace jaxops {

// The most bytes that kernels have held at once since the last call of this function.
int64_t take_scratch_peak();

// Uninitialised bytes, aligned to a cache line. Throws std::bad_alloc.
class Allocation {
 public:
  explicit Allocation(size_t bytes);
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  [[nodiscard]] void* data() const { return data_; }

 private:
  size_t bytes_;
  void* data_;
};

template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : allocation_(static_cast<size_t>(count) * sizeof(T)) {}

  [[nodiscard]] T* data() const { return static_cast<T*>(allocation_.data()); }
  T& operator[](int64_t place) const { return data()[place]; }

 private:
  Allocation allocation_;
};

}  // namespace jaxops
