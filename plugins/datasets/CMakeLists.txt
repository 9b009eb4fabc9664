foreach(name cifar10 cifar100)
  ablate_add_plugin(datasets ${name} ${name}.c cifar.c)
  target_link_libraries(datasets_${name} PRIVATE Threads::Threads)
endforeach()

foreach(name fashion_mnist kmnist mnist)
  ablate_add_plugin(datasets ${name} ${name}.c idx.c)
  target_link_libraries(datasets_${name} PRIVATE PkgConfig::ZLIB)
endforeach()
