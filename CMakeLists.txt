# Builds the kernels once for each instruction set. `jaxops/_native/library.py` loads the best.
cmake_minimum_required(VERSION 3.20)
project(jaxops LANGUAGES NONE)

# Only the lack of a compiler gives an install without kernels. Any other failure stops it.
include(CheckLanguage)
check_language(CXX)
if(SKBUILD AND NOT CMAKE_CXX_COMPILER)
  message(WARNING "No working C++ compiler was found, so every op of jaxops will run on XLA.")
  return()
endif()
enable_language(CXX)

set(JAXOPS_SANITIZERS "" CACHE STRING "Build only the fuzzer, with -fsanitize=<these>")
set(JAXOPS_FUZZED_VECTOR_BYTES 32 CACHE STRING "The fuzzer's vector width, emulated if need be")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Threads REQUIRED)
link_libraries(Threads::Threads)
# Never -ffast-math: the kernels rely on NaN, infinity and the order of their sums.
add_compile_options(-Wall -Wextra -Wno-psabi -fno-math-errno -ffp-contract=fast)

set(src ${CMAKE_CURRENT_SOURCE_DIR}/jaxops/_native/src)
include_directories(${src})
set(plumbing ${src}/call.cc ${src}/kernels.cc ${src}/parallel.cc ${src}/scratch.cc)
file(GLOB kernels CONFIGURE_DEPENDS ${src}/*/*.cc)

if(JAXOPS_SANITIZERS)
  file(GLOB drivers CONFIGURE_DEPENDS tests/native/*.cc)
  add_executable(fuzz ${drivers} ${plumbing} ${kernels})
  target_compile_definitions(fuzz PRIVATE JAXOPS_VECTOR_BYTES=${JAXOPS_FUZZED_VECTOR_BYTES})
  target_compile_options(fuzz PRIVATE -fsanitize=${JAXOPS_SANITIZERS} -fno-sanitize-recover=all)
  target_link_options(fuzz PRIVATE -fsanitize=${JAXOPS_SANITIZERS})
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import jaxlib; print(jaxlib.__path__[0])"
  OUTPUT_VARIABLE jaxlib OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
add_library(shared OBJECT ${src}/handler.cc ${plumbing})
target_include_directories(shared SYSTEM PRIVATE ${jaxlib}/include)

# The wheel's tag promises no C++ runtime, and conda's is often older than the compiler's. So the
# libraries hold their own, and hide it from any other in the process.
include(CheckLinkerFlag)
file(WRITE ${CMAKE_BINARY_DIR}/exports.map "{ global: jaxops_*; local: *; };")
set(own_runtime -static-libstdc++ -Wl,--gc-sections,--version-script=${CMAKE_BINARY_DIR}/exports.map)
check_linker_flag(CXX "${own_runtime}" can_hold_runtime)
if(can_hold_runtime)
  add_link_options(${own_runtime})
endif()

# Each set is a library of its own, so the linker cannot mix their copies of an inline function.
function(add_kernels name vector_bytes)
  add_library(${name} MODULE $<TARGET_OBJECTS:shared> ${kernels})
  set_target_properties(${name} PROPERTIES PREFIX "_kernels_" SUFFIX ".so")
  target_compile_definitions(${name} PRIVATE JAXOPS_VECTOR_BYTES=${vector_bytes})
  target_compile_options(${name} PRIVATE ${ARGN})
  install(TARGETS ${name} LIBRARY DESTINATION jaxops/_native)
endfunction()

add_kernels(portable 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 32 -mavx2 -mfma -mprfchw -mtune=skylake)
  # An editable install stays on this machine, so it need not wait for what cannot run here.
  if(SKBUILD_STATE STREQUAL "editable")
    include(CheckCXXSourceRuns)
    check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"avx512f\"); }" has_avx512)
  endif()
  if(has_avx512 OR NOT SKBUILD_STATE STREQUAL "editable")
    add_kernels(avx512 64 -mfma -mprfchw -mtune=skylake-avx512 -mavx512f -mavx512dq -mavx512vl)
  endif()
endif()
