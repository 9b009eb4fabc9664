ablate_add_library(cost PUBLIC ablate_render ablate_run)
