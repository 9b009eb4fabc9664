ablate_add_library(plan PUBLIC ablate_loader
                   PRIVATE ablate_machine ablate_net ablate_stats PkgConfig::INIH)
