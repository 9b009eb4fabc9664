ablate_add_test(report test_report.c LINK ablate_report test_support)
add_dependencies(test_report ablate)
