add_library(test_op_harness STATIC
  cases.c compare.c convnet_calls.c devices.c fixture.c image_calls.c op_device.c shapes.c tensor_calls.c)
target_include_directories(test_op_harness PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_op_harness PUBLIC ablate_engine)
# It compares a billion numbers.
set_source_files_properties(compare.c PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
add_dependencies(test_op_harness backends_cpu)

# These tests lie beside the program, where they find the plugins as it does, wherever the build
# tree is copied.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

ablate_add_test(gpu_ops test_gpu_ops.c LINK test_op_harness ablate_cli
  GPU once MEMCHECK --bare --size small)
ablate_add_test(gpu_opens test_gpu_opens.c LINK test_op_harness)
ablate_add_test(gpu_sharing test_gpu_sharing.c LINK test_op_harness GPU once)
if(TARGET backends_cuda)
  add_dependencies(test_gpu_ops backends_cuda)
endif()

add_library(test_cpu_support STATIC cpu_test.c plain_network.c)
target_link_libraries(test_cpu_support PUBLIC test_op_harness test_support)
foreach(name cpu_convnet cpu_device cpu_image cpu_tensor op_comparison)
  ablate_add_test(${name} test_${name}.c LINK test_cpu_support)
endforeach()
target_link_libraries(test_cpu_device PRIVATE -Wl,--no-as-needed PkgConfig::GSL ${CMAKE_DL_LIBS})

ablate_add_test(cpu_blas test_cpu_blas.c LINK test_cpu_support)
foreach(build IN ITEMS openmp serial)
  set(folder /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-${build})
  if(EXISTS ${folder})
    add_test(NAME cpu_blas_${build} COMMAND test_cpu_blas)
    set_tests_properties(cpu_blas_${build} PROPERTIES
      ENVIRONMENT "LD_LIBRARY_PATH=${folder};OMP_NUM_THREADS=2")
  endif()
endforeach()
