ablate_add_test(records_folder test_folder.c LINK ablate_store test_support)
ablate_add_test(records_csv test_csv.c LINK ablate_store test_support)
ablate_add_test(records_line test_line.c LINK ablate_store)
