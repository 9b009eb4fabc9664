ablate_add_library(base PUBLIC ablate_api PkgConfig::JANSSON PRIVATE PkgConfig::XXHASH)
