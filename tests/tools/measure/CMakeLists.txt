ablate_add_test(measure_rules test_rules.c LINK ablate_measure test_support)

add_library(measure_rig STATIC rig.c)
target_link_libraries(measure_rig PUBLIC run_fixture ablate_store mock_nvml with_mock_backend)
foreach(name energy journal timing)
  ablate_add_test(measure_${name} test_${name}.c LINK measure_rig)
endforeach()
