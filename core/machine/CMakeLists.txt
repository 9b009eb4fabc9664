ablate_add_library(machine PUBLIC ablate_base PRIVATE ${CMAKE_DL_LIBS})
