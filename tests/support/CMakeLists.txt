add_library(test_support STATIC support.c)
target_include_directories(test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_support PUBLIC ablate_base PkgConfig::CMOCKA)
target_compile_definitions(test_support PUBLIC
  ABLATE_PROGRAM="${PROJECT_BINARY_DIR}/ablate"
  ABLATE_BUILD_DIR="${PROJECT_BINARY_DIR}"
  ABLATE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
