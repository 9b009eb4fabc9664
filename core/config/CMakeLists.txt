add_library(ablate_config STATIC
  experiment_file.c host_keys.c ini_file.c layer.c recipe.c resolve.c schema.c syntax.c)
target_link_libraries(ablate_config PUBLIC ablate_plugins PRIVATE PkgConfig::INIH)

# The program finds the shipped experiments from its own location, wherever the build tree is.
if(NOT PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR)
  file(RELATIVE_PATH experiments ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/experiments)
  file(CREATE_LINK ${experiments} ${PROJECT_BINARY_DIR}/experiments SYMBOLIC)
endif()
