# The sanitizers have nothing to find in copied files, and their libraries are no dependencies.
if(ABLATE_SANITIZE)
  return()
endif()
foreach(way IN ITEMS prefix deb)
  add_test(NAME install_${way} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-install ${way} ${PROJECT_BINARY_DIR})
  set_tests_properties(install_${way} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300 RESOURCE_LOCK install)
endforeach()
