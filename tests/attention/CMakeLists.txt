if(NOT TARGET backends_cuda)
  return()
endif()
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

# The plugin does not export attention, so the test is linked from the plugin's own parts.
get_target_property(folder backends_cuda SOURCE_DIR)
get_target_property(libraries backends_cuda LINK_LIBRARIES)
list(FILTER libraries EXCLUDE REGEX "^::@") # CMake's marks around those that other folders added
ablate_add_test(attention test_attention.cu $<TARGET_OBJECTS:backends_cuda> LINK ${libraries} GPU once)
target_include_directories(test_attention PRIVATE ${folder})
target_compile_options(test_attention PRIVATE -std=c++20)
set_target_properties(test_attention PROPERTIES
  BUILD_RPATH ${CUDAToolkit_LIBRARY_DIR} CUDA_ARCHITECTURES 75-virtual) # it has no kernels
