# 1.0/ and 1.1/ hold the plugin API as it was released, and must never change. Plugins are built
# against 1.0 and against today's. They are the templates of `ablate new`, so warnings and lint
# cover those too; should one need a later API, keep its old form here.
ablate_add_test(abi test_abi.c LINK engine_rig)

set(frozen_headers ${CMAKE_CURRENT_SOURCE_DIR}/1.0)
set(current_headers ${PROJECT_SOURCE_DIR}/include)
foreach(era IN ITEMS frozen current)
  foreach(name IN ITEMS dataset model optimizer schedule trick witness)
    set(source ${PROJECT_SOURCE_DIR}/templates/${name}/starter.c)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${name}.c)
      set(source ${name}.c)
    endif()
    add_library(abi_${era}_${name} MODULE ${source})
    target_include_directories(abi_${era}_${name} PRIVATE ${${era}_headers})
    target_link_libraries(abi_${era}_${name} PRIVATE m)
    set_target_properties(abi_${era}_${name} PROPERTIES
      PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${era})
    add_dependencies(test_abi abi_${era}_${name})
  endforeach()
endforeach()
add_library(abi_model_template OBJECT ${PROJECT_SOURCE_DIR}/templates/model/starter.c)
target_link_libraries(abi_model_template PRIVATE ablate_api)

# 1.1/plugins/ holds plugins as they were released, which between them use every op family that
# trains. tests/release trains with them.
add_custom_target(abi_released_plugins)
foreach(name IN ITEMS adamw airbench hard_examples ladder mixing mlp muon schedule_free_adamw
    transformer whitening)
  add_library(abi_released_${name} MODULE 1.1/plugins/${name}.c)
  target_include_directories(abi_released_${name} PRIVATE 1.1)
  target_link_libraries(abi_released_${name} PRIVATE m)
  set_target_properties(abi_released_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY 1.1)
  add_dependencies(abi_released_plugins abi_released_${name})
endforeach()
target_sources(abi_released_ladder PRIVATE 1.1/plugins/network.c 1.1/plugins/passes.c)
target_link_libraries(abi_released_whitening PRIVATE PkgConfig::GSL)
