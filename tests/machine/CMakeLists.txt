# A test that links `mock_nvml` gets it in its own process, and gives it to the programs that it
# runs by setting LD_LIBRARY_PATH to MOCK_NVML_FOLDER.
add_library(mock_nvml SHARED mock_nvml.c)
set_target_properties(mock_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY nvml)
target_compile_definitions(mock_nvml INTERFACE MOCK_NVML_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/nvml")
target_link_options(mock_nvml INTERFACE LINKER:--no-as-needed)

ablate_add_test(machine test_machine.c LINK ablate_machine mock_nvml test_support)
