add_library(ablate_cli STATIC command.c experiment.c flags.c sources.c
  manual/completion.c manual/man_page.c manual/options.c)
target_link_libraries(ablate_cli PUBLIC ablate_base ablate_plan ablate_render)

file(GLOB commands CONFIGURE_DEPENDS *_command.c)
add_executable(ablate main.c ${commands})
target_compile_definitions(ablate PRIVATE ABLATE_VERSION="${PROJECT_VERSION}")
set_target_properties(ablate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(ablate PRIVATE
  ablate_cli
  ablate_cost
  ablate_data
  ablate_inspect
  ablate_measure
  ablate_plan
  ablate_probe
  ablate_render
  ablate_run
  ablate_slurm
)
