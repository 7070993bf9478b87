// The library's exports. This is the only file that knows of XLA.
#include <sys/mman.h>

#include <memory>
#include <new>
#include <stdexcept>
#include <string>

#include "kernels.h"
#include "scratch.h"
#include "xla/ffi/api/ffi.h"

namespace jaxops {
namespace {

namespace ffi = xla::ffi;

DType dtype_of(ffi::DataType type) {
  if (type == ffi::F32) return DType::kFloat32;
  if (type == ffi::F64) return DType::kFloat64;
  if (type == ffi::PRED) return DType::kBool;
  return type == ffi::S32 ? DType::kInt32 : DType::kOther;
}

Array array_of(const ffi::AnyBuffer& buffer) {
  const auto sizes = buffer.dimensions();
  return {buffer.untyped_data(), dtype_of(buffer.element_type()), {sizes.begin(), sizes.end()}};
}

// A large output is often fresh memory, whose page faults can take longer than the kernel.
void ask_for_huge_pages([[maybe_unused]] const ffi::AnyBuffer& output) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = 2 << 20;
  void* start = output.untyped_data();
  size_t bytes = output.size_bytes();
  if (bytes < 4 * kHugePage || std::align(kHugePage, kHugePage, start, bytes) == nullptr) return;
  madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // Only a hint, so it may fail.
#endif
}

template <class T>
T decoded(ffi::ErrorOr<T> found) {
  require(found.has_value(), "arrays, and options that are strings");
  return *found;
}

ffi::Error handle(ffi::ThreadPool pool, ffi::RemainingArgs inputs, ffi::RemainingRets outputs,
                  ffi::Dictionary options) {
  Call call;
  const auto failure = [&](ffi::ErrorCode code, const std::string& cause) {
    return ffi::Error(code, "jaxops_" + call.options["kernel"] + ": " + cause);
  };
  try {
    for (const std::string_view name : options) {
      call.options.emplace(name, decoded(options.get<std::string_view>(name)));
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      call.inputs.push_back(array_of(decoded(inputs.get<ffi::AnyBuffer>(i))));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const ffi::AnyBuffer output = *decoded(outputs.get<ffi::AnyBuffer>(i));
      ask_for_huge_pages(output);
      call.outputs.push_back(array_of(output));
    }
    call.pool = {pool.num_threads(),
                 [&](std::function<void()> task) { pool.Schedule(std::move(task)); }};
    run_kernel(call);
  } catch (const std::bad_alloc&) {
    return failure(ffi::ErrorCode::kResourceExhausted, "out of memory");
  } catch (const std::exception& problem) {
    return failure(ffi::ErrorCode::kInvalidArgument, problem.what());
  }
  return ffi::Error::Success();
}

}  // namespace
}  // namespace jaxops

#pragma GCC visibility push(default)

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    jaxops_handler, jaxops::handle,
    xla::ffi::Ffi::Bind().Ctx<xla::ffi::ThreadPool>().RemainingArgs().RemainingRets().Attrs());

extern "C" int64_t jaxops_take_scratch_peak() { return jaxops::take_scratch_peak(); }

// The widest vectors that this processor and its operating system support.
extern "C" const char* jaxops_best_instruction_set() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return "portable";
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512vl");
  return has_avx512 ? "avx512" : "avx2";
#else
  return "portable";
#endif
}

#pragma GCC visibility pop
