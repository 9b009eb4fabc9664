set(sources ${PROJECT_SOURCE_DIR}/plugins/datasets/draws)
ablate_add_test(draws test_draws.c LINK ablate_loader test_support)
add_dependencies(test_draws ablate datasets_draws)
ablate_add_test(draw_steps test_steps.c ${sources}/projection.c ${sources}/shrink.c
  LINK datasets_idx PkgConfig::GSL test_support)
target_include_directories(test_draw_steps PRIVATE ${sources})
