ablate_add_library(engine PUBLIC ablate_data_reader ablate_plan ablate_store PRIVATE Threads::Threads)
