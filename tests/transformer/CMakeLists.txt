add_library(counting_dataset MODULE counting.c)
target_link_libraries(counting_dataset PRIVATE ablate_api)
set_target_properties(counting_dataset PROPERTIES PREFIX "" OUTPUT_NAME counting)

ablate_add_test(transformer test_transformer.c LINK engine_rig)
add_dependencies(test_transformer counting_dataset)

# It lies beside the program, where it finds the plugins as that does.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
ablate_add_test(transformer_gpu test_transformer_gpu.c pass.c LINK test_op_harness
  GPU once MEMCHECK tiny ragged accumulated scoring)
if(TARGET backends_cuda)
  add_dependencies(test_transformer_gpu backends_cuda)
endif()
