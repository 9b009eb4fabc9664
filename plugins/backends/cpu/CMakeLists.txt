ablate_add_plugin(backends cpu
  activation.c attend.c backend.c blas.c convolution.c convnet.c device.c head.c image.c matrix.c
  norm.c patches.c pool.c processor_name.c stem.c tensor.c)
target_link_libraries(backends_cpu PRIVATE PkgConfig::OPENBLAS Threads::Threads)
# These let the compiler vectorise plain loops, and change no result.
target_compile_options(backends_cpu PRIVATE
  $<$<CONFIG:Release>:-O3> -fno-math-errno -fno-trapping-math -ffp-contract=off)
# With every symbol bound at once, a test can see which BLAS each one came from.
target_link_options(backends_cpu PRIVATE LINKER:-z,now LINKER:-z,relro
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# Each family with a folder of its own adds its sources.
target_include_directories(backends_cpu PRIVATE .)
ablate_add_subdirectories()
