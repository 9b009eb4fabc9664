cmake_minimum_required(VERSION 3.22)
project(ablate VERSION 0.1.0 LANGUAGES C)

option(ABLATE_CUDA "Build the CUDA back end if the toolkit is found" ON)
option(ABLATE_TESTS "Build the tests" ON)
option(ABLATE_WERROR "Treat warnings as errors" OFF)
option(ABLATE_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(stats)
add_subdirectory(core)
add_subdirectory(plugins)
if(ABLATE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
