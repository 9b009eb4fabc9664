# They check the docs; other tests take the same code through the sanitizers.
if(ABLATE_SANITIZE)
  return()
endif()
foreach(part IN ITEMS references examples)
  add_test(NAME docs_${part} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-${part} $<TARGET_FILE:ablate>)
  set_tests_properties(docs_${part} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
endforeach()

find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME docs_pytorch_examples COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-pytorch-examples
    $<TARGET_FILE:ablate> ${Python3_EXECUTABLE})
  set_tests_properties(docs_pytorch_examples PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
endif()
