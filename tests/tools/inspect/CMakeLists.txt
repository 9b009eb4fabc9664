ablate_add_test(inspect test_inspect.c LINK test_support PkgConfig::JANSSON)
add_dependencies(test_inspect product)
