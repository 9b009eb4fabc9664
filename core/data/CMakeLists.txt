add_library(ablate_data_source STATIC source.c)
target_link_libraries(ablate_data_source PUBLIC ablate_base)

# All that a training needs.
add_library(ablate_data_reader STATIC reader.c)
target_link_libraries(ablate_data_reader PUBLIC ablate_loader PRIVATE PkgConfig::XXHASH)

add_library(ablate_data STATIC fingerprint.c inspect.c prepare.c set.c supply.c)
target_link_libraries(ablate_data
  PUBLIC ablate_data_reader ablate_data_source ablate_plan
  PRIVATE ${CMAKE_DL_LIBS})

# libcurl and libarchive bring some forty libraries, so they load only when there is work for them.
add_library(ablate_fetch MODULE fetch/download.c fetch/fetch.c fetch/unpack.c)
target_link_libraries(ablate_fetch PRIVATE
  ablate_data_source PkgConfig::ARCHIVE PkgConfig::CRYPTO PkgConfig::CURL)
set_target_properties(ablate_fetch PROPERTIES
  PREFIX "" OUTPUT_NAME fetch LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/modules)
add_dependencies(product ablate_fetch)
