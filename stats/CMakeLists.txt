# Pure functions on arrays, over GSL.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ablate_stats STATIC ${sources})
target_include_directories(ablate_stats PUBLIC include)
target_link_libraries(ablate_stats PRIVATE PkgConfig::GSL PUBLIC m)
