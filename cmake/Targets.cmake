# Where the program and its plugins are installed; see Install.cmake.
include(GNUInstallDirs)
set(ABLATE_HOME ${CMAKE_INSTALL_LIBDIR}/ablate)
if(SKBUILD) # pip is making a wheel
  set(ABLATE_HOME ablate/home)
endif()
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # for libraries outside the system's folders

# The plugin API: headers only, so a plugin links nothing of the host's.
add_library(ablate_api INTERFACE)
target_include_directories(ablate_api INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(ablate_api INTERFACE m)

# The program and the shipped plugins, without the tests.
add_custom_target(product)
add_dependencies(product ablate)

# ablate_add_library(NAME [PUBLIC|PRIVATE LIBRARY...]...) builds this folder's C files as ablate_NAME.
# Its headers are included by the folder's name, as in "plan/seeds.h".
function(ablate_add_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  add_library(ablate_${name} STATIC ${sources})
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH parent)
  target_include_directories(ablate_${name} PUBLIC ${parent})
  target_link_libraries(ablate_${name} ${ARGN})
endfunction()

# ablate_add_plugin(FOLDER NAME SOURCE...) builds plugins/FOLDER/NAME.so as target FOLDER_NAME.
function(ablate_add_plugin folder name)
  add_library(${folder}_${name} MODULE ${ARGN})
  target_link_libraries(${folder}_${name} PRIVATE ablate_api)
  set_target_properties(${folder}_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/plugins/${folder})
  add_dependencies(product ${folder}_${name})
  install(TARGETS ${folder}_${name} DESTINATION ${ABLATE_HOME}/plugins/${folder})
endfunction()

# ablate_add_test(NAME SOURCE... [LINK LIBRARY...] [GPU once|each] [MEMCHECK ARGUMENT...]) builds a
# cmocka program and registers it. A program that exits with 77 counts as skipped.
#
# GPU marks one that needs a GPU, for scripts/test-gpu: `once` if it goes through the kernel paths
# itself, and `each` if it takes one from ABLATE_TEST_KERNELS. With MEMCHECK it also runs under
# compute-sanitizer, with those arguments. One that links engine_rig runs on the CPU, and again as
# NAME_cuda.
function(ablate_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" GPU "LINK;MEMCHECK")
  add_executable(test_${name} ${test_UNPARSED_ARGUMENTS})
  target_link_libraries(test_${name} PRIVATE PkgConfig::CMOCKA ablate_api ${test_LINK})
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
  if(engine_rig IN_LIST test_LINK)
    add_test(NAME ${name}_cuda COMMAND test_${name})
    set_tests_properties(${name}_cuda PROPERTIES
      SKIP_RETURN_CODE 77 TIMEOUT 300 ENVIRONMENT ABLATE_TEST_DEVICE=cuda)
    set(test_GPU each)
  endif()

  cmake_path(APPEND CMAKE_CURRENT_BINARY_DIR ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} test_${name}
    OUTPUT_VARIABLE program)
  cmake_path(RELATIVE_PATH program BASE_DIRECTORY ${PROJECT_BINARY_DIR})
  if(test_GPU)
    file(APPEND ${ABLATE_GPU_TESTS} "${test_GPU} ${name} ${program}\n")
  endif()
  if(test_MEMCHECK OR MEMCHECK IN_LIST test_KEYWORDS_MISSING_VALUES)
    list(JOIN test_MEMCHECK " " arguments)
    file(APPEND ${ABLATE_GPU_TESTS} "memcheck ${name} ${program} ${arguments}\n")
  endif()
endfunction()
set(ABLATE_GPU_TESTS ${PROJECT_BINARY_DIR}/gpu-tests.txt)
file(WRITE ${ABLATE_GPU_TESTS} "")

# Adds each folder below this one that has a CMakeLists.txt.
function(ablate_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# Sets a variable for every test in this folder and below, however it was added.
function(ablate_set_for_tests name value)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}.cmake)
  file(WRITE ${script} "set(ENV{${name}} \"${value}\")\n")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endfunction()
