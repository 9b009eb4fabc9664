add_library(ablate_measure STATIC energy.c energy_rules.c pass.c timing.c)
target_link_libraries(ablate_measure PUBLIC ablate_run)
