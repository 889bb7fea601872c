cmake_minimum_required(VERSION 3.22)
project(example LANGUAGES CXX)

find_package(lmfast REQUIRED)
add_executable(example example.cpp)
target_link_libraries(example PRIVATE lmfast::core)
