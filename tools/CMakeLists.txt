ablate_add_subdirectories()
