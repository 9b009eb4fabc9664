# A test that links `mock_nvml` gets it in its own process, and gives it to the programs that it
# runs by setting LD_LIBRARY_PATH to MOCK_NVML_FOLDER.
add_library(mock_nvml SHARED mock_nvml.c)
set_target_properties(mock_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY nvml)
target_compile_definitions(mock_nvml INTERFACE MOCK_NVML_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/nvml")
target_link_options(mock_nvml INTERFACE LINKER:--no-as-needed)

ablate_add_test(machine test_machine.c LINK ablate_machine mock_nvml test_support)

# With ABLATE_PLUGIN_PATH set to MOCK_BACKEND_FOLDER, `--device mock` works. Link `with_mock_backend`.
add_library(mock_backend MODULE mock_backend.c)
target_link_libraries(mock_backend PRIVATE ablate_api ${CMAKE_DL_LIBS})
target_compile_definitions(mock_backend PRIVATE CPU_BACKEND="$<TARGET_FILE:backends_cpu>")
set_target_properties(mock_backend PROPERTIES
  PREFIX "" OUTPUT_NAME mock LIBRARY_OUTPUT_DIRECTORY backends)
add_dependencies(mock_backend backends_cpu)
add_library(with_mock_backend INTERFACE)
target_compile_definitions(with_mock_backend INTERFACE
  MOCK_BACKEND_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/backends")
add_dependencies(with_mock_backend mock_backend)

add_library(old_driver SHARED old_driver.c)
target_link_libraries(old_driver PRIVATE ablate_api)
set_target_properties(old_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY old_driver)
set(cpu ${PROJECT_SOURCE_DIR}/plugins/backends/cpu)
ablate_add_test(unusable test_unusable.c ${cpu}/processor_name.c LINK mock_nvml test_support)
target_include_directories(test_unusable PRIVATE ${cpu})
target_compile_definitions(test_unusable PRIVATE $<$<TARGET_EXISTS:backends_cuda>:WITH_CUDA>
  OLD_DRIVER_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/old_driver")
add_dependencies(test_unusable old_driver product)

add_test(NAME toolkits
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-toolkits ${CMAKE_COMMAND} ${PROJECT_SOURCE_DIR})
