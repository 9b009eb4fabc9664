foreach(name dirac flip label_smoothing lookahead translate tta whitening)
  ablate_add_plugin(tricks ${name} ${name}.c)
endforeach()
target_link_libraries(tricks_whitening PRIVATE PkgConfig::GSL)
