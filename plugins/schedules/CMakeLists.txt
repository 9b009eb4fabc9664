foreach(name constant constant_then_linear cosine linear lognormal step trapezoid)
  ablate_add_plugin(schedules ${name} ${name}.c)
endforeach()
