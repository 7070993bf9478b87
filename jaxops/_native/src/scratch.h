// Scratch memory for kernels. Its use is counted, since XLA's memory analysis cannot see it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace jaxops {

// The most bytes that kernels have held at once since the last call of this function.
int64_t take_scratch_peak();

// Uninitialised bytes, aligned to a cache line. Throws std::bad_alloc.
void* allocate_counted(size_t bytes);
void free_counted(void* data, size_t bytes);

// An uninitialised array.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : bytes_(static_cast<size_t>(count) * sizeof(T)), data_(allocate_counted(bytes_)) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { free_counted(data_, bytes_); }

  [[nodiscard]] T* data() const { return static_cast<T*>(data_); }
  T& operator[](int64_t index) const { return data()[index]; }

 private:
  size_t bytes_;
  void* data_;
};

// An uninitialised array for tasks of several sizes. It loses its contents when it grows.
template <class T>
class GrowingScratch {
 public:
  T* reserve(int64_t count) {
    if (count > count_) {
      count_ = -1;
      array_.emplace(count);
      count_ = count;
    }
    return data();
  }

  [[nodiscard]] T* data() const { return array_ ? array_->data() : nullptr; }

 private:
  int64_t count_ = -1;
  std::optional<Scratch<T>> array_;
};

template <class T>
struct CountingAllocator {
  using value_type = T;

  CountingAllocator() = default;
  template <class Other>
  explicit CountingAllocator(const CountingAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_counted(count * sizeof(T))); }
  void deallocate(T* data, size_t count) {
    free_counted(static_cast<void*>(data), count * sizeof(T));
  }
  bool operator==(const CountingAllocator& /*other*/) const { return true; }
  bool operator!=(const CountingAllocator& /*other*/) const { return false; }
};

// An array that can grow.
template <class T>
using ScratchVector = std::vector<T, CountingAllocator<T>>;

}  // namespace jaxops
