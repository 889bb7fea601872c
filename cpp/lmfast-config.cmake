include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(Eigen3 CONFIG PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
include(${CMAKE_CURRENT_LIST_DIR}/lmfast-targets.cmake)
