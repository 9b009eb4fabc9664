ablate_add_test(linalg test_linalg.c LINK engine_rig)
