ablate_add_library(loader PUBLIC ablate_base PkgConfig::JANSSON PRIVATE ${CMAKE_DL_LIBS})
