ablate_add_library(bench PUBLIC ablate_engine PRIVATE PkgConfig::GSL)
