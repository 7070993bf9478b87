// CPU feature detection. It is a separate library, since merely loading one that was compiled for
// unsupported instructions could crash the process.

// The widest vectors that this processor and its operating system support.
extern "C" [[gnu::visibility("default")]] const char* jaxops_best_instruction_set() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return "portable";
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512vl");
  return has_avx512 ? "avx512" : "avx2";
#else
  return "portable";
#endif
}
