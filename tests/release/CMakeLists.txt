# abi-1.1/ is what the release of that plugin ABI made of inputs/, and must never change.
ablate_add_test(release_training test_training.c LINK engine_rig)
add_dependencies(test_release_training abi_released_plugins)

add_test(NAME release_rebuild COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-rebuild $<TARGET_FILE:ablate>
  $<TARGET_FILE_DIR:trainer_code>/trainer_code.map)
set_tests_properties(release_rebuild PROPERTIES TIMEOUT 300)

find_package(Python3 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  return()
endif()
add_test(NAME release_output
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/check_output.py $<TARGET_FILE:ablate>)
set_tests_properties(release_output PROPERTIES TIMEOUT 300)
