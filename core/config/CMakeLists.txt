add_library(ablate_config STATIC duration.c host_keys.c recipe.c)
target_link_libraries(ablate_config PUBLIC ablate_plugins PRIVATE PkgConfig::INIH)
