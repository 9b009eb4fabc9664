ablate_add_test(cost test_cost.c LINK run_fixture ablate_cost)
