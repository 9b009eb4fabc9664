add_library(test_op_harness STATIC
  compare.c convnet_calls.c devices.c fixture.c image_calls.c shapes.c tensor_calls.c)
target_include_directories(test_op_harness PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_op_harness PUBLIC ablate_bench)
# It compares a billion numbers.
set_source_files_properties(compare.c PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
add_dependencies(test_op_harness backends_cpu)

# These tests lie beside the program, where they find the plugins as it does, wherever the build
# tree is copied.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

ablate_add_test(gpu_ops test_gpu_ops.c LINK test_op_harness ablate_cli)
