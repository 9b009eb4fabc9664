add_library(ablate_engine STATIC
  curve.c save.c
  data.c device.c engine.c evaluate.c host.c image_feed.c params.c pool.c rate.c setup.c steps.c)
target_include_directories(ablate_engine PUBLIC ${PROJECT_SOURCE_DIR}/core)
target_link_libraries(ablate_engine
  PUBLIC ablate_api ablate_base ablate_config ablate_plugins ablate_records PkgConfig::JANSSON
  PRIVATE Threads::Threads)
