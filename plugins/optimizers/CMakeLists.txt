foreach(name adamw muon normalized_sgd sgd)
  ablate_add_plugin(optimizers ${name} ${name}.c)
endforeach()
