// Runs kernels on arrays of more than 2^31 elements, to catch 32-bit index overflow.
#include "large_arrays.h"

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "kernels.h"

namespace jaxops::fuzz {
namespace {

using std::string_literals::operator""s;

constexpr int64_t kLarge = int64_t{1} << 31;

// A large float array that takes little memory: all blocks before element 2^31 map the same pages.
class Floats {
 public:
  explicit Floats(Shape shape) : array{nullptr, DType::kFloat32, std::move(shape)} {
    constexpr int kAccess = PROT_READ | PROT_WRITE;
    array.data =
        mmap(nullptr, bytes(), kAccess, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (array.data == MAP_FAILED) throw std::bad_alloc();
    if (array.elements() < kLarge) return;
    constexpr int64_t kBlock = 1 << 20;
    const int file = memfd_create("block", 0);
    require(ftruncate(file, kBlock * sizeof(float)) == 0, "a block");
    for (int64_t at = 0; at < kLarge; at += kBlock) {
      require(mmap(data() + at, kBlock * sizeof(float), kAccess,
                   MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) != MAP_FAILED,
              "a mapping");
    }
    close(file);
  }

  Floats(const Floats&) = delete;
  Floats& operator=(const Floats&) = delete;
  ~Floats() { munmap(array.data, bytes()); }

  [[nodiscard]] float* data() const { return static_cast<float*>(array.data); }
  [[nodiscard]] float& last() const { return data()[array.elements() - 1]; }

  Array array;

 private:
  [[nodiscard]] size_t bytes() const { return array.elements() * sizeof(float); }
};

Array ints(std::vector<int32_t>& values, const Shape& shape) {
  return {values.data(), DType::kInt32, shape};
}

// Copies the last row of a large table to the last of many edges, and sums it at a node.
void check_graphs(const Pool& pool) {
  constexpr int32_t kWidth = 1024;
  constexpr int32_t kRows = kLarge / kWidth + 1;
  const Floats table({kRows, kWidth});
  const Floats copies({kRows, kWidth});
  const Floats total({1, kWidth});
  table.last() = 7;
  std::vector<int32_t> owners(kRows, -1);
  std::vector<int32_t> neighbours(kRows, kRows - 1);
  owners.back() = 0;
  Call call = {{ints(owners, {kRows}), ints(neighbours, {kRows}), table.array},
               {copies.array},
               {{"first", "neighbour"s}, {"owners", int64_t{1}}, {"neighbours", int64_t{kRows}}},
               pool};
  call.options.insert({{"op", "mul"s}, {"compared_op", "mul"s}, {"kind", "sum"s}});
  for (const char* name : {"second", "divisor", "x", "y", "best", "partner", "counts"}) {
    call.options[name] = "none"s;
  }
  kernels().at("sddmm")(call);
  require(copies.last() == 7, "the last edge's message");

  call.inputs[2] = copies.array;
  call.outputs = {total.array};
  call.options["first"] = "edge"s;
  kernels().at("spmm_coo")(call);
  require(std::exchange(total.last(), 0) == 7, "the scattered sum");

  std::vector<int32_t> offsets(2);
  std::vector<int32_t> entries(size_t{2} * kRows);
  const std::vector<Array> csr = {ints(offsets, {2}), ints(entries, {kRows, 2})};
  kernels().at("build_csr")({call.inputs, csr, call.options, pool});
  kernels().at("spmm_csr")({{csr[0], csr[1], copies.array}, call.outputs, call.options, pool});
  require(total.last() == 7, "the sum over a neighbour list");
}

void check_distances_and_extremes(const Pool& pool) {
  constexpr int64_t kColumns = 1 << 15;
  constexpr int64_t kRows = kLarge / kColumns + 1;
  const Floats x({1, kRows, 1});
  const Floats y({1, kColumns, 1});
  const Floats norms({1, kRows, kColumns});
  x.last() = 3;
  y.last() = -4;
  kernels().at("distances")({{x.array, y.array},
                             {norms.array},
                             {{"pairs", "all"s}, {"p", int64_t{1}}, {"squared", false}},
                             pool});
  require(norms.last() == 7, "the last distance");

  const Floats largest({kRows, 1, 1});
  const Array rows = {norms.data(), DType::kFloat32, {kRows, kColumns, 1}};
  kernels().at("extremes")({{rows}, {largest.array}, {{"kind", "max"s}}, pool});
  require(largest.last() == 7, "the last row's maximum");
}

}  // namespace

void check_large_arrays(const Pool& pool) {
  check_graphs(pool);
  check_distances_and_extremes(pool);
}

}  // namespace jaxops::fuzz
