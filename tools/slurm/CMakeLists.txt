ablate_add_library(slurm PUBLIC ablate_plan)
