foreach(name airbench mlp resnet transformer)
  ablate_add_plugin(models ${name} ${name}.c)
endforeach()
ablate_add_subdirectories()
