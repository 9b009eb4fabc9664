ablate_add_library(measure PUBLIC ablate_run)
