ablate_add_library(engine PUBLIC ablate_data_reader ablate_net ablate_plan ablate_store PRIVATE Threads::Threads)
