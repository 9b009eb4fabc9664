foreach(name color_jitter cutout dirac ema flip grad_clip label_smoothing lookahead mixup resize
             translate tta whitening)
  ablate_add_plugin(tricks ${name} ${name}.c)
endforeach()
target_link_libraries(tricks_whitening PRIVATE PkgConfig::GSL)
