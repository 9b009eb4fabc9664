ablate_add_library(plan PUBLIC ablate_loader PRIVATE ablate_machine ablate_net PkgConfig::INIH)
