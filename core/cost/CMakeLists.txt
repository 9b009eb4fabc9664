add_library(ablate_cost STATIC budget.c estimate.c expenses.c prices.c)
target_link_libraries(ablate_cost PUBLIC ablate_tables)
