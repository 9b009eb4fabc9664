ablate_add_test(base test_base.c LINK test_support)
ablate_add_test(grid test_grid.c LINK test_support)
ablate_add_test(system test_system.c LINK test_support)
ablate_add_test(slope test_slope.c LINK test_support)
