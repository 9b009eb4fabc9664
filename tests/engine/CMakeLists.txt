add_library(engine_rig STATIC rig.c)
target_link_libraries(engine_rig PUBLIC ablate_engine test_support)
add_dependencies(engine_rig backends_cpu models_airbench
  datasets_cifar10 datasets_fashion_mnist datasets_mnist
  optimizers_adamw optimizers_muon optimizers_normalized_sgd optimizers_sgd
  schedules_constant schedules_cosine schedules_linear schedules_trapezoid
  tricks_dirac tricks_flip tricks_label_smoothing tricks_lookahead tricks_translate tricks_tta
  tricks_whitening)

foreach(name airbench engine hooks optimizers tricks)
  ablate_add_test(${name} test_${name}.c LINK engine_rig)
endforeach()
ablate_add_test(datasets test_datasets.c LINK engine_rig PkgConfig::ZLIB)
