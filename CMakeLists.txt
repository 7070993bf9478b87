# Builds the kernels for pip, or the fuzzer.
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
set(common_sources ${src}/call.cc ${src}/kernels.cc ${src}/parallel.cc ${src}/scratch.cc)
file(GLOB kernels CONFIGURE_DEPENDS ${src}/*/*.cc)

if(JAXOPS_SANITIZERS)
  file(GLOB_RECURSE drivers CONFIGURE_DEPENDS tests/native/*.cc)
  add_executable(fuzz ${drivers} ${common_sources} ${kernels})
  target_compile_definitions(fuzz PRIVATE JAXOPS_VECTOR_BYTES=${JAXOPS_FUZZED_VECTOR_BYTES})
  target_compile_options(fuzz PRIVATE -fsanitize=${JAXOPS_SANITIZERS} -fno-sanitize-recover=all)
  target_link_options(fuzz PRIVATE -fsanitize=${JAXOPS_SANITIZERS})
  return()
endif()

# pip builds in a new environment each time, and scikit-build-core then deletes the top build
# folder's objects. Those in a subfolder survive, so a second build compiles only what has changed.
add_subdirectory(${src} kernels)
