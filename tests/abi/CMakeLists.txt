# 1.0/ holds the plugin API as it was released, and must never change. The same plugins are built
# against it and against today's. They are the templates of `ablate new`, so warnings and lint
# cover those too; should one need a later API, keep its old form here.
ablate_add_test(abi test_abi.c LINK engine_rig)

set(frozen_headers ${CMAKE_CURRENT_SOURCE_DIR}/1.0)
set(current_headers ${PROJECT_SOURCE_DIR}/core/include)
foreach(era IN ITEMS frozen current)
  foreach(name IN ITEMS dataset model optimizer schedule trick witness)
    set(source ${PROJECT_SOURCE_DIR}/templates/${name}/starter.c)
    if(name STREQUAL "witness")
      set(source witness.c)
    endif()
    add_library(abi_${era}_${name} MODULE ${source})
    target_include_directories(abi_${era}_${name} PRIVATE ${${era}_headers})
    target_link_libraries(abi_${era}_${name} PRIVATE m)
    set_target_properties(abi_${era}_${name} PROPERTIES
      PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${era})
    add_dependencies(test_abi abi_${era}_${name})
  endforeach()
endforeach()
