add_library(ablate_bench STATIC bench.c cases.c network.c op_device.c)
target_link_libraries(ablate_bench PUBLIC ablate_engine ablate_tables PRIVATE PkgConfig::GSL)
