// Prints the GFLOP/s of one core on float32 multiply-adds that depend on no memory.
#include <chrono>
#include <cstdio>

#ifdef __AVX512F__
using Vector [[gnu::vector_size(64)]] = float;
#elif defined(__AVX__)
using Vector [[gnu::vector_size(32)]] = float;
#else
using Vector [[gnu::vector_size(16)]] = float;
#endif

int main(int count, char* /*arguments*/[]) {
  constexpr int kChains = 12;
  constexpr int kRounds = 100'000'000;
  const Vector factor = Vector{} + 0.5F * static_cast<float>(count);  // Unknown to the compiler.
  Vector sums[kChains];
#pragma GCC unroll 12
  for (int i = 0; i < kChains; ++i) sums[i] = factor + static_cast<float>(i);
  const auto start = std::chrono::steady_clock::now();
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  Vector total{};
#pragma GCC unroll 12
  for (const Vector sum : sums) total += sum;
  [[maybe_unused]] const volatile Vector kept = total;
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  constexpr double kOperations = 2.0 * kRounds * kChains * sizeof(Vector) / sizeof(float);
  std::printf("%.1f\n", kOperations / seconds.count() / 1e9);
}
