add_library(ablate_base STATIC
  clock.c decode.c file.c hash.c memory.c number.c suggest.c terminal.c text.c)
target_include_directories(ablate_base PUBLIC ${PROJECT_SOURCE_DIR}/core)
target_link_libraries(ablate_base PUBLIC ablate_api PRIVATE PkgConfig::XXHASH)
