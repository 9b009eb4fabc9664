add_library(ablate_tables STATIC escape.c grid.c)
target_link_libraries(ablate_tables PUBLIC ablate_records PRIVATE ablate_stats)
