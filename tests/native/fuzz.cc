// Runs random calls of the kernels under a sanitizer. Usage: fuzz FIRST_SEED END_SEED [large]
// Any third argument adds the checks on arrays of more than 2^31 elements.
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <new>
#include <set>
#include <stdexcept>

#include "generator.h"
#include "kernels.h"
#include "large_arrays.h"
#include "scratch.h"
#include "threads.h"

namespace {

// Kernels get scratch memory from the aligned `new` and `delete` below, which replace the standard
// ones so that an allocation can be made to fail, and starts out as junk.
std::atomic<int64_t> allocations{0};
std::atomic<int64_t> failing_allocation{-1};

}  // namespace

void* operator new(size_t bytes, std::align_val_t alignment) {
  const int64_t number = allocations++;
  void* memory = nullptr;
  if (number == failing_allocation ||
      posix_memalign(&memory, static_cast<size_t>(alignment), bytes) != 0) {
    throw std::bad_alloc();
  }
  return std::memset(memory, static_cast<int>(number * 85), bytes);
}

void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }

namespace jaxops::fuzz {
namespace {

using Results = std::vector<std::vector<char>>;

// An output that a kernel leaves unwritten keeps the junk.
Results results_of(Case run, const Pool& pool, char junk) {
  for (Buffer& output : run.outputs) std::fill(output.bytes.begin(), output.bytes.end(), junk);
  run_kernel(run.as_call(pool));
  Results results;
  for (Buffer& output : run.outputs) results.push_back(std::move(output.bytes));
  return results;
}

template <class Error>
bool throws(const Case& run, const Pool& pool) {
  try {
    results_of(run, pool, 0);
  } catch (const Error&) {
    return true;
  }
  return false;
}

// The pool has no thread left for helpers, as when XLA runs several kernels at once.
void check_a_busy_pool(const Case& valid, const Results& expected) {
  std::atomic<int> agreeing{0};
  {
    Threads callers(2);
    for (int i = 0; i < 2; ++i) {
      callers.schedule([&] { agreeing += results_of(valid, callers.pool(4), 3) == expected; });
    }
  }
  require(agreeing == 2, "the same bits from a busy pool");
}

void check_a_failed_allocation(const Case& valid, const Pool& pool, int64_t number) {
  failing_allocation = allocations + number;
  const bool has_thrown = throws<std::bad_alloc>(valid, pool);
  require(has_thrown == (allocations > failing_allocation), "an error for a failed allocation");
  failing_allocation = -1;
}

struct Tally {
  std::set<std::string> kernels;
  std::set<std::string> threaded_kernels;
  int64_t refused = 0;
};

void check_seed(int64_t seed, Threads& threads, Tally& tally) {
  Generator generator(seed);
  const Case valid = generator.valid_case();
  tally.kernels.insert(valid.kernel());
  Pool pool = threads.pool(2 + seed % 7);
  pool.schedule = [&, schedule = pool.schedule](std::function<void()> task) {
    tally.threaded_kernels.insert(valid.kernel());
    schedule(std::move(task));
  };
  const Results expected = results_of(valid, Pool{}, 1);
  require(results_of(valid, pool, 2) == expected, "the same bits from any number of threads");
  if (seed % 8 == 0) check_a_busy_pool(valid, expected);
  if (seed % 4 == 1) check_a_failed_allocation(valid, pool, seed / 4 % 2 * (seed % 11));
  for (int i = 0; i < 3; ++i) {
    Case mutated = valid;
    generator.mutate(mutated);
    tally.refused += throws<std::invalid_argument>(mutated, pool) ? 1 : 0;
  }
  take_scratch_peak();
  require(take_scratch_peak() == 0, "all scratch memory to be freed");
}

}  // namespace
}  // namespace jaxops::fuzz

int main(int count, char* arguments[]) {
  using namespace jaxops::fuzz;
  int64_t seed = 0;
  try {
    jaxops::require(count >= 3, "a first and an end seed");
    Threads threads(3);
    Tally tally;
    for (seed = std::stoll(arguments[1]); seed < std::stoll(arguments[2]); ++seed) {
      check_seed(seed, threads, tally);
    }
    if (count > 3) check_large_arrays(threads.pool(3));
    jaxops::require(tally.kernels.size() == jaxops::kernels().size(), "a case for every kernel");
    for (const char* serial : {"first_occurrences", "small_sum"}) tally.kernels.erase(serial);
    // Few cases are large enough to wake a thread, so a kernel that had none gets further seeds.
    const int64_t last = 8 * seed;
    for (const std::string& kernel : std::set(tally.kernels)) {
      for (; tally.threaded_kernels.count(kernel) == 0 && seed < last; ++seed) {
        if (Generator(seed).valid_case().kernel() == kernel) check_seed(seed, threads, tally);
      }
      jaxops::require(tally.threaded_kernels.count(kernel) != 0, "a thread to wake in " + kernel);
    }
    jaxops::require(tally.refused > 0, "a refusal; give more seeds");
    std::cout << tally.threaded_kernels.size() << " kernels ran on several threads, and "
              << tally.refused << " damaged calls were refused\n";
  } catch (const std::exception& problem) {
    std::cerr << "seed " << seed << ": " << problem.what() << '\n';
    return EXIT_FAILURE;
  }
}
