# Beside the program, where it finds the plugins as that does.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_library(test_graph_words STATIC words.c)
target_include_directories(test_graph_words PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test_graph_words PUBLIC ablate_engine)
add_dependencies(test_graph_words product)

ablate_add_test(graph cases.c compare.c export.c passes.c rig.c test_graph.c LINK test_graph_words ablate_cli
  GPU once MEMCHECK --bare --every 5)
add_test(NAME graph_differences COMMAND test_graph --differences --most-flops 1e6)
