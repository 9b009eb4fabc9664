add_library(ablate_machine STATIC figures.c host.c nvml.c)
target_link_libraries(ablate_machine PUBLIC ablate_base PRIVATE ${CMAKE_DL_LIBS})
