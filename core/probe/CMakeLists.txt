add_library(ablate_probe STATIC
  copies.c minimum.c placements.c probe.c products.c record.c retry.c spread.c subject.c
  summary.c training.c view.c)
target_link_libraries(ablate_probe
  PUBLIC ablate_machine ablate_tables PRIVATE ablate_engine PkgConfig::GSL Threads::Threads)
