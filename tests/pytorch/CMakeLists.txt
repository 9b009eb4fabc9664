foreach(name trace token_trace vector_trace)
  add_library(pytorch_${name} MODULE trace.c)
  target_link_libraries(pytorch_${name} PRIVATE ablate_api)
  set_target_properties(pytorch_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name})
endforeach()
target_compile_definitions(pytorch_token_trace PRIVATE TRACE_TOKENS)
target_compile_definitions(pytorch_vector_trace PRIVATE TRACE_VECTORS)

# Choose the interpreter that has PyTorch with -DPython3_EXECUTABLE=...
find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
  foreach(device cpu cuda)
    add_test(NAME pytorch_${device}
      COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/compare.py
              --build ${PROJECT_BINARY_DIR} --device ${device})
    foreach(model ladder resnet transformer)
      add_test(NAME pytorch_${model}_${device}
        COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/compare_${model}.py
                --build ${PROJECT_BINARY_DIR} --device ${device})
    endforeach()
    set_tests_properties(pytorch_${device} pytorch_ladder_${device} pytorch_resnet_${device}
      pytorch_transformer_${device} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
    if(NOT ABLATE_SANITIZE) # Python cannot load a library that was built so
      add_test(NAME pytorch_optimizers_${device}
        COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/compare_optimizers.py
                --build ${PROJECT_BINARY_DIR} --device ${device})
      set_tests_properties(pytorch_optimizers_${device} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
    endif()
  endforeach()
  add_test(NAME pytorch_layers
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/check_layers.py
            --build ${PROJECT_BINARY_DIR})
  set_tests_properties(pytorch_layers PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endif()
