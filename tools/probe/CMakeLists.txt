ablate_add_library(probe
  PUBLIC ablate_loader ablate_machine PRIVATE ablate_engine ablate_stats PkgConfig::GSL Threads::Threads)
