// Aligned allocation that tracks the current and the peak number of bytes.
#include "scratch.h"

#include <atomic>
#include <new>

namespace jaxops {
namespace {

constexpr std::align_val_t kCacheLine{64};

std::atomic<int64_t> held{0};
std::atomic<int64_t> peak{0};

}  // namespace

int64_t take_scratch_peak() { return peak.exchange(held); }

void* allocate_counted(size_t bytes) {
  void* data = ::operator new(bytes, kCacheLine);
  const int64_t now = held += static_cast<int64_t>(bytes);
  int64_t before = peak;
  while (before < now && !peak.compare_exchange_weak(before, now)) {
  }
  return data;
}

void free_counted(void* data, size_t bytes) {
  held -= static_cast<int64_t>(bytes);
  ::operator delete(data, kCacheLine);
}

}  // namespace jaxops
