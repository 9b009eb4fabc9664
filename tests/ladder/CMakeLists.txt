ablate_add_test(ladder test_ladder.c plain_ladder.c LINK engine_rig)
ablate_add_test(ladder_steps test_ladder_steps.c LINK engine_rig)

# It lies beside the program, where it finds the plugins as that does.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
ablate_add_test(ladder_ops test_ladder_ops.c ladder_calls.c LINK test_op_harness
  GPU each MEMCHECK --small)
if(TARGET backends_cuda)
  add_dependencies(test_ladder_ops backends_cuda)
endif()
