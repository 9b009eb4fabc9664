if(NOT TARGET backends_cuda)
  return()
endif()
enable_language(CUDA) # it is the project's only C++ compiler

ablate_add_test(mma_plans test_plans.cu)
target_include_directories(test_mma_plans PRIVATE ${PROJECT_SOURCE_DIR}/plugins/backends/cuda)
target_compile_options(test_mma_plans PRIVATE -std=c++20)
set_target_properties(test_mma_plans PROPERTIES CUDA_ARCHITECTURES 75-virtual) # it has no kernels
