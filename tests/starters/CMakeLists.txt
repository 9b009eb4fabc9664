ablate_add_test(starters test_starters.c LINK test_support PkgConfig::JANSSON)
add_dependencies(test_starters product)
