add_library(ablate_config STATIC
  experiment_file.c host_keys.c ini_file.c layer.c recipe.c resolve.c schema.c snapshot.c
  syntax.c)
target_link_libraries(ablate_config PUBLIC ablate_plugins PRIVATE PkgConfig::INIH)
