ablate_add_library(inspect PUBLIC ablate_engine PRIVATE PkgConfig::GSL)
