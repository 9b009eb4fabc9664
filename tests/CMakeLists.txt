ablate_keep_tests_offline()
ablate_add_subdirectories()
