ablate_add_library(plan PUBLIC ablate_loader PRIVATE ablate_machine PkgConfig::INIH)
