ablate_add_library(engine PUBLIC ablate_plan ablate_store PRIVATE Threads::Threads)
