ablate_add_test(base test_base.c LINK test_support)
