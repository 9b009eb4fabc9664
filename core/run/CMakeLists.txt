ablate_add_library(run PUBLIC
  ablate_analysis ablate_data ablate_engine ablate_machine ablate_plan ablate_render ablate_store)
set_property(SOURCE run_log.c PROPERTY COMPILE_DEFINITIONS ABLATE_VERSION="${PROJECT_VERSION}"
  ABLATE_COMPILER="${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}")
