foreach(name constant cosine linear trapezoid)
  ablate_add_plugin(schedules ${name} ${name}.c)
endforeach()
