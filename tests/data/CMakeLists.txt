add_library(toy_dataset MODULE toy_dataset.c)
target_link_libraries(toy_dataset PRIVATE ablate_api)
set_target_properties(toy_dataset PROPERTIES PREFIX "" OUTPUT_NAME toy LIBRARY_OUTPUT_DIRECTORY toy)

# A plugin whose library cannot be found when it is loaded.
add_library(absent SHARED toy_dataset.c)
add_library(needy_dataset MODULE toy_dataset.c)
target_link_libraries(absent PRIVATE ablate_api)
target_link_libraries(needy_dataset PRIVATE ablate_api absent)
target_link_options(needy_dataset PRIVATE LINKER:--no-as-needed)
set_target_properties(needy_dataset PROPERTIES SKIP_BUILD_RPATH ON)

add_library(data_fixture STATIC fixture.c)
target_link_libraries(data_fixture PUBLIC ablate_data test_support PRIVATE PkgConfig::ARCHIVE)
target_compile_definitions(data_fixture PUBLIC
  TOY_FOLDER="$<TARGET_FILE_DIR:toy_dataset>"
  NEEDY_PLUGIN="$<TARGET_FILE:needy_dataset>")
add_dependencies(data_fixture product toy_dataset needy_dataset)

ablate_add_test(data_fetch test_fetch.c server.c LINK data_fixture)
ablate_add_test(data_local test_local.c ${PROJECT_SOURCE_DIR}/plugins/datasets/cifar_python.c
  LINK data_fixture)
target_include_directories(test_data_local PRIVATE ${PROJECT_SOURCE_DIR}/plugins/datasets)
ablate_add_test(data_npy test_npy.c LINK data_fixture)
ablate_add_test(data_image_folder test_image_folder.c
  LINK data_fixture PkgConfig::JPEG PkgConfig::PNG PkgConfig::ZLIB)
ablate_add_test(data_tokens test_tokens.c LINK data_fixture)
ablate_add_test(data_prepare test_prepare.c LINK data_fixture)
ablate_add_test(token_feed test_token_feed.c LINK engine_rig)
