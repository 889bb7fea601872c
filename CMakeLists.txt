cmake_minimum_required(VERSION 3.22)
project(lmfast LANGUAGES CXX)

set(LMFAST_PYTHON "${SKBUILD}" CACHE BOOL "Build the Python extensions")
if(LMFAST_PYTHON AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(default_isas baseline avx2 avx512)
else()
  set(default_isas baseline) # NEON is Arm's baseline
endif()
set(LMFAST_ISAS "${default_isas}" CACHE STRING "Instruction sets to build; lmfast::core is the first")
set(avx2_flags -mavx2 -mfma)
set(avx512_flags -mavx512f -mavx512dq -mavx512vl ${avx2_flags})

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
find_package(Eigen3 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/lmfast/*.cpp)

# One binary for each instruction set. In a shared one, the linker would merge same-named Eigen
# templates that were compiled with different flags. For the same reason the flags are public.
foreach(isa IN LISTS LMFAST_ISAS)
  if(NOT isa MATCHES "^(baseline|avx2|avx512)$")
    message(FATAL_ERROR "LMFAST_ISAS may list baseline, avx2 and avx512, not ${isa}")
  endif()
  add_library(core_${isa} STATIC ${core_sources})
  target_include_directories(core_${isa} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp> $<INSTALL_INTERFACE:include>)
  target_link_libraries(core_${isa} PUBLIC Eigen3::Eigen Threads::Threads)
  target_compile_features(core_${isa} PUBLIC cxx_std_20)
  # Double-double arithmetic needs each operation rounded as written; kernels fuse explicitly.
  target_compile_options(core_${isa} PUBLIC ${${isa}_flags} -ffp-contract=off -fno-math-errno -Wno-ignored-attributes)
  target_compile_options(core_${isa} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
  target_compile_definitions(core_${isa} PUBLIC EIGEN_FAST_MATH=0)
  set_target_properties(core_${isa} PROPERTIES UNITY_BUILD_BATCH_SIZE 0 OUTPUT_NAME lmfast_${isa})
endforeach()

# The C++ package. Wheels leave this component out.
list(GET LMFAST_ISAS 0 first_isa)
add_library(lmfast::core ALIAS core_${first_isa})
set_target_properties(core_${first_isa} PROPERTIES EXPORT_NAME core)
install(TARGETS core_${first_isa} EXPORT lmfast-targets DESTINATION lib COMPONENT core)
install(EXPORT lmfast-targets NAMESPACE lmfast:: DESTINATION lib/cmake/lmfast COMPONENT core)
install(FILES cpp/lmfast-config.cmake DESTINATION lib/cmake/lmfast COMPONENT core)
install(DIRECTORY cpp/lmfast DESTINATION include COMPONENT core FILES_MATCHING PATTERN *.hpp)

add_executable(decompositions EXCLUDE_FROM_ALL benchmarks/decompositions.cpp)
target_link_libraries(decompositions PRIVATE lmfast::core)

if(LMFAST_PYTHON)
  add_subdirectory(cpp/bindings)
endif()
