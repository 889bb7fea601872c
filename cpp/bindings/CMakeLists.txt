find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

foreach(isa IN LISTS LMFAST_ISAS)
  pybind11_add_module(_lmfast_${isa} NO_EXTRAS module.cpp)
  target_link_libraries(_lmfast_${isa} PRIVATE core_${isa})
  # Nothing in the bindings is hot, and optimising them hard would only slow the build.
  target_compile_options(_lmfast_${isa} PRIVATE -O2)
  target_compile_definitions(_lmfast_${isa} PRIVATE LMFAST_MODULE=_lmfast_${isa}
    LMFAST_EIGEN="${Eigen3_VERSION}"
    LMFAST_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
  install(TARGETS _lmfast_${isa} DESTINATION lmfast/_core COMPONENT python)
endforeach()

pybind11_add_module(_cpu NO_EXTRAS cpu.cpp)
install(TARGETS _cpu DESTINATION lmfast/_core COMPONENT python)
