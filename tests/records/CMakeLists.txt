ablate_add_test(records_folder folder_test.c LINK ablate_records test_support)
ablate_add_test(records_csv csv_test.c LINK ablate_records test_support)
