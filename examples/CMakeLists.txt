# Built apart from the shipped plugins: name build/examples in ABLATE_PLUGIN_PATH to use it.
add_library(example_gaussian_dropout MODULE gaussian_dropout/gaussian_dropout.c)
target_link_libraries(example_gaussian_dropout PRIVATE ablate_api)
set_target_properties(example_gaussian_dropout PROPERTIES PREFIX "" OUTPUT_NAME gaussian_dropout)

if(NOT TARGET backends_cuda)
  return()
endif()
set(CMAKE_CUDA_ARCHITECTURES ${ABLATE_CUDA_ARCHITECTURES})
enable_language(CUDA)

add_library(example_grayscale MODULE grayscale/grayscale.c grayscale/kernel.cu)
target_link_libraries(example_grayscale PRIVATE ablate_api)
set_target_properties(example_grayscale PROPERTIES PREFIX "" OUTPUT_NAME grayscale)
