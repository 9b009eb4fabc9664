ablate_add_test(report test_report.c LINK ablate_render test_support)
add_dependencies(test_report ablate)
