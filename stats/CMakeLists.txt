# Pure functions on arrays, over GSL.
add_library(ablate_stats STATIC additive.c best.c estimate.c holm.c gp.c race.c search.c sobol.c
  power.c ratio.c seeds.c speedup.c)
target_include_directories(ablate_stats PUBLIC include)
target_link_libraries(ablate_stats PRIVATE PkgConfig::GSL PUBLIC m)
