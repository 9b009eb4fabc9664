ablate_add_plugin(datasets cifar10 cifar10.c)
target_link_libraries(datasets_cifar10 PRIVATE Threads::Threads)

foreach(name fashion_mnist mnist)
  ablate_add_plugin(datasets ${name} ${name}.c idx.c)
  target_link_libraries(datasets_${name} PRIVATE PkgConfig::ZLIB)
endforeach()
