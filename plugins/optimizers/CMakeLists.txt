file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  ablate_add_plugin(optimizers ${name} ${name}.c)
endforeach()

add_subdirectory(torch)
