# `ablate new` copies these. They are compiled here too, so that warnings and lint cover them.
file(GLOB starters CONFIGURE_DEPENDS */starter.c)
add_library(starters OBJECT ${starters})
target_link_libraries(starters PRIVATE ablate_api)
