// The XLA FFI handler and the library's other exports. No other file depends on XLA.
#include <sys/mman.h>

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
  if (type == ffi::F16) return DType::kFloat16;
  if (type == ffi::BF16) return DType::kBFloat16;
  if (type == ffi::PRED) return DType::kBool;
  if (type == ffi::S64) return DType::kInt64;
  return type == ffi::S32 ? DType::kInt32 : DType::kOther;
}

Array array_of(const ffi::AnyBuffer& buffer) {
  const auto sizes = buffer.dimensions();
  return {buffer.untyped_data(), dtype_of(buffer.element_type()), {sizes.begin(), sizes.end()}};
}

// A large output is often fresh memory, whose page faults can take longer than the kernel.
// It usually lies among XLA's other temporaries, so the hint covers the pages at its ends too.
void ask_for_huge_pages([[maybe_unused]] const ffi::AnyBuffer& output) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = 2 << 20;
  if (output.size_bytes() < kHugePage / 2) return;
  char* start = static_cast<char*>(output.untyped_data());
  const size_t before = reinterpret_cast<uintptr_t>(start) % kHugePage;
  const size_t pages = (before + output.size_bytes() + kHugePage - 1) / kHugePage;
  madvise(start - before, pages * kHugePage, MADV_HUGEPAGE);  // Only a hint, so it may fail.
#endif
}

template <class T>
T value_or_throw(ffi::ErrorOr<T> found) {
  require(found.has_value(), "arrays, and options that are bool, int, float or str");
  return *found;
}

Option option_of(const ffi::Dictionary& options, std::string_view name) {
  if (options.contains<bool>(name)) return value_or_throw(options.get<bool>(name));
  if (options.contains<int64_t>(name)) return value_or_throw(options.get<int64_t>(name));
  if (options.contains<double>(name)) return value_or_throw(options.get<double>(name));
  return std::string(value_or_throw(options.get<std::string_view>(name)));
}

ffi::Error handle(ffi::ThreadPool pool, ffi::RemainingArgs inputs, ffi::RemainingRets outputs,
                  ffi::Dictionary options) {
  Call call;
  const auto failure = [&](ffi::ErrorCode code, const std::string& cause) {
    const auto* name = std::get_if<std::string>(&call.options["kernel"]);
    return ffi::Error(code, "jaxops_" + (name == nullptr ? "" : *name) + ": " + cause);
  };
  try {
    for (const std::string_view name : options)
      call.options.emplace(name, option_of(options, name));
    for (size_t i = 0; i < inputs.size(); ++i) {
      call.inputs.push_back(array_of(value_or_throw(inputs.get<ffi::AnyBuffer>(i))));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const ffi::AnyBuffer output = *value_or_throw(outputs.get<ffi::AnyBuffer>(i));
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

// The names of all kernels, with a space after each.
extern "C" const char* jaxops_kernel_names() {
  static const std::string names = [] {
    std::string all;
    for (const auto& [name, kernel] : jaxops::kernels()) all += name + " ";
    return all;
  }();
  return names.c_str();
}

// The version of XLA's FFI that this library was compiled for.
extern "C" int jaxops_ffi_major() { return XLA_FFI_API_MAJOR; }
extern "C" int jaxops_ffi_minor() { return XLA_FFI_API_MINOR; }

#pragma GCC visibility pop
