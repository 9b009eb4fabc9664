add_library(tables_rig STATIC rig.c)
target_link_libraries(tables_rig PUBLIC ablate_render test_support)

foreach(name axes calibration commands designs fuzz imports settings)
  ablate_add_test(tables_${name} test_${name}.c LINK tables_rig)
endforeach()
add_dependencies(test_tables_commands ablate)
add_dependencies(test_tables_axes ablate)
add_dependencies(test_tables_imports ablate)
