ablate_add_test(stats stats_test.c LINK ablate_stats test_support PkgConfig::JANSSON)
