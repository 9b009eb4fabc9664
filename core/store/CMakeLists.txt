ablate_add_library(store PUBLIC ablate_base ablate_plan PkgConfig::JANSSON)
