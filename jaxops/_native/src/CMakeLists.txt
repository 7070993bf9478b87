# Builds the kernels once for each instruction set. `../library.py` loads the best.
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import jaxlib; print(jaxlib.__path__[0])"
  OUTPUT_VARIABLE jaxlib OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
# pip puts jaxlib somewhere new for each build, which would make every file seem out of date.
foreach(header api.h c_api.h ffi.h)
  configure_file(${jaxlib}/include/xla/ffi/api/${header} include/xla/ffi/api/${header} COPYONLY)
endforeach()
add_library(shared OBJECT ${src}/handler.cc ${common_sources})
target_include_directories(shared SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_compile_options(shared PRIVATE -O1) # It runs once for each call, and is slow to optimise.

# The wheel's tag promises no C++ runtime, and conda's is often older than the compiler's. So the
# libraries hold their own, and hide it from any other in the process.
include(CheckLinkerFlag)
file(WRITE ${CMAKE_BINARY_DIR}/exports.map "{ global: jaxops_*; local: *; };")
set(own_runtime -static-libstdc++ -Wl,--gc-sections,--version-script=${CMAKE_BINARY_DIR}/exports.map)
check_linker_flag(CXX "${own_runtime}" can_hold_runtime)
if(can_hold_runtime)
  add_link_options(${own_runtime})
endif()

# Searches are mostly branches and explicit vectors, for which -O3 only takes longer.
file(GLOB searches ${src}/neighbours/*.cc)
set_source_files_properties(${searches} PROPERTIES COMPILE_OPTIONS -O2)

# Each set is a library of its own, so the linker cannot mix their copies of an inline function.
function(add_kernels name vector_bytes)
  add_library(${name} MODULE $<TARGET_OBJECTS:shared> ${kernels})
  set_target_properties(${name} PROPERTIES PREFIX "_kernels_" SUFFIX ".so")
  target_compile_definitions(${name} PRIVATE JAXOPS_VECTOR_BYTES=${vector_bytes})
  target_compile_options(${name} PRIVATE ${ARGN})
  target_precompile_headers(${name} PRIVATE <algorithm> <array> <atomic> <cmath> <functional> <map>
                            <numeric> <optional> <string> <variant> <vector>)
  install(TARGETS ${name} LIBRARY DESTINATION jaxops/_native)
endfunction()

add_library(processor MODULE ${src}/processor.cc)
set_target_properties(processor PROPERTIES PREFIX "_" SUFFIX ".so")
install(TARGETS processor LIBRARY DESTINATION jaxops/_native)

set(sets portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND sets avx2 avx512)
endif()
# An editable install stays on this machine, so it need not wait for other processors' kernels.
if(SKBUILD_STATE STREQUAL "editable")
  file(WRITE ${CMAKE_BINARY_DIR}/ask.cc "#include <cstdio>\n#include \"${src}/processor.cc\"
    int main() { std::fputs(jaxops_best_instruction_set(), stdout); }")
  try_run(status compiles ${CMAKE_BINARY_DIR} ${CMAKE_BINARY_DIR}/ask.cc RUN_OUTPUT_VARIABLE sets)
endif()

set(portable_options 16)
set(avx2_options 32 -mavx2 -mfma -mprfchw -mtune=skylake)
set(avx512_options 64 -mfma -mprfchw -mtune=skylake-avx512 -mavx512f -mavx512dq -mavx512vl)
foreach(name ${sets})
  add_kernels(${name} ${${name}_options})
endforeach()
