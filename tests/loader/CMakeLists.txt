# One source makes a good plugin and two faulty ones.
foreach(variant IN ITEMS good other_abi no_symbol)
  add_library(sample_${variant} MODULE sample.c)
  string(TOUPPER ${variant} macro)
  target_compile_definitions(sample_${variant} PRIVATE ${macro})
  target_link_libraries(sample_${variant} PRIVATE ablate_api)
  set_target_properties(sample_${variant} PROPERTIES PREFIX "" OUTPUT_NAME ${variant})
endforeach()

ablate_add_test(registry test_registry.c LINK ablate_loader test_support)
target_compile_definitions(test_registry PRIVATE SAMPLES="${CMAKE_CURRENT_BINARY_DIR}/")
add_dependencies(test_registry product sample_good sample_other_abi sample_no_symbol)
