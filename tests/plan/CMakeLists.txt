add_library(plan_fixture STATIC fixture.c)
target_link_libraries(plan_fixture PUBLIC ablate_plan test_support)

foreach(topic IN ITEMS overrides designs spaces command refusals saved_forms fuzz check)
  ablate_add_test(plan_${topic} test_${topic}.c LINK plan_fixture)
endforeach()
add_dependencies(test_plan_check ablate)
