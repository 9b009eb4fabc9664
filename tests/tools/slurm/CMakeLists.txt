ablate_add_test(submit test_submit.c LINK run_fixture)

# Other tests take the same code through the sanitizers.
if(NOT ABLATE_SANITIZE)
  add_test(NAME slurm COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-slurm $<TARGET_FILE:ablate>
    $<TARGET_FILE:mock_trainer>)
  set_tests_properties(slurm PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
endif()
