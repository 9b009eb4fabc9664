add_library(pytorch_trace MODULE trace.c)
target_link_libraries(pytorch_trace PRIVATE ablate_api)
set_target_properties(pytorch_trace PROPERTIES PREFIX "" OUTPUT_NAME trace)

# Choose the interpreter that has PyTorch with -DPython3_EXECUTABLE=...
find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
  foreach(device cpu cuda)
    add_test(NAME pytorch_${device}
      COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/compare.py
              --build ${PROJECT_BINARY_DIR} --device ${device})
    set_tests_properties(pytorch_${device} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
  endforeach()
endif()
