add_library(ablate_slurm STATIC freeze.c script.c slurm.c)
target_link_libraries(ablate_slurm PUBLIC ablate_plan)
