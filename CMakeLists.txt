cmake_minimum_required(VERSION 3.22)
project(lmfast LANGUAGES CXX)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(every_isa baseline avx2 avx512)
else()
  set(every_isa baseline) # NEON is Arm's baseline
endif()
set(LMFAST_ISAS "${every_isa}" CACHE STRING "Instruction sets to build an extension for")
set(avx2_flags -mavx2 -mfma)
set(avx512_flags -mavx512f -mavx512dq -mavx512vl ${avx2_flags})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
find_package(Eigen3 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/lmfast/*.cpp)

# One binary for each instruction set. In a shared one, the linker would merge same-named Eigen
# templates that were compiled with different flags.
foreach(isa IN LISTS LMFAST_ISAS)
  add_library(core_${isa} STATIC ${core_sources})
  target_include_directories(core_${isa} PUBLIC cpp)
  target_link_libraries(core_${isa} PUBLIC Eigen3::Eigen Threads::Threads)
  # Double-double arithmetic needs each operation rounded as written; kernels fuse explicitly.
  target_compile_options(core_${isa} PUBLIC ${${isa}_flags} -ffp-contract=off -fno-math-errno)
  target_compile_options(core_${isa} PRIVATE -Wall -Wextra -Wno-ignored-attributes -Wno-missing-field-initializers)
  target_compile_definitions(core_${isa} PUBLIC EIGEN_FAST_MATH=0)
  set_target_properties(core_${isa} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

  pybind11_add_module(_lmfast_${isa} NO_EXTRAS cpp/bindings/module.cpp)
  target_link_libraries(_lmfast_${isa} PRIVATE core_${isa})
  # Nothing in the bindings is hot, and optimising them hard would only slow the build.
  target_compile_options(_lmfast_${isa} PRIVATE -O2 -Wno-ignored-attributes)
  target_compile_definitions(_lmfast_${isa} PRIVATE LMFAST_MODULE=_lmfast_${isa}
    LMFAST_EIGEN="${Eigen3_VERSION}"
    LMFAST_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
  install(TARGETS _lmfast_${isa} DESTINATION lmfast)
endforeach()

pybind11_add_module(_cpu NO_EXTRAS cpp/bindings/cpu.cpp)
install(TARGETS _cpu DESTINATION lmfast)
