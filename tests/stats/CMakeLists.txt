ablate_add_test(stats test_stats.c LINK ablate_stats test_support PkgConfig::JANSSON)
ablate_add_test(stats_additive test_additive.c LINK ablate_stats test_support PkgConfig::JANSSON)
ablate_add_test(stats_calibration test_calibration.c LINK ablate_stats test_support)
ablate_add_test(stats_search test_search.c LINK ablate_stats test_support PkgConfig::GSL)
