foreach(name cifar10 cifar100)
  ablate_add_plugin(datasets ${name} ${name}.c cifar.c cifar_python.c)
  target_link_libraries(datasets_${name} PRIVATE Threads::Threads)
endforeach()

add_library(datasets_idx STATIC idx.c idx_sources.c)
target_include_directories(datasets_idx PUBLIC .)
target_link_libraries(datasets_idx PRIVATE ablate_api PkgConfig::ZLIB)
foreach(name fashion_mnist kmnist mnist)
  ablate_add_plugin(datasets ${name} ${name}.c idx_images.c)
  target_link_libraries(datasets_${name} PRIVATE datasets_idx)
endforeach()

ablate_add_plugin(datasets npy
  npy.c npy_archive.c npy_file.c npy_labels.c npy_pixels.c npy_roles.c own_images.c)
target_link_libraries(datasets_npy PRIVATE PkgConfig::MINIZIP)

ablate_add_plugin(datasets image_folder
  image_folder.c class_folders.c own_images.c picture.c)
target_link_libraries(datasets_image_folder PRIVATE
  PkgConfig::EXIF PkgConfig::JPEG PkgConfig::PNG Threads::Threads)

ablate_add_subdirectories()
