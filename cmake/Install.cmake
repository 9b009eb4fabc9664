# The program finds all that it ships with in the folder of its own file, so a build tree and an
# installation work alike, and either can be moved. In a build tree that folder is the tree's top.
# Installed, it is lib/ablate, and bin/ablate is a link into it. Links lead on from there to what
# belongs elsewhere.

# ablate_link(LINK TARGET) makes a relative link in the build tree.
function(ablate_link link target)
  if(NOT PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR OR link STREQUAL "include")
    file(RELATIVE_PATH relative ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/${target})
    file(CREATE_LINK ${relative} ${PROJECT_BINARY_DIR}/${link} SYMBOLIC)
  endif()
endfunction()

# The path from one folder of the installation to another place in it.
function(ablate_installed_path out from to)
  cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH relative ${from} ${to})
  set(${out} ${relative} PARENT_SCOPE)
endfunction()

set(staged ${PROJECT_BINARY_DIR}/staged)
file(MAKE_DIRECTORY ${staged})

# ablate_install_link(FOLDER NAME TARGET)
function(ablate_install_link folder name target)
  ablate_installed_path(relative ${folder} ${target})
  file(CREATE_LINK ${relative} ${staged}/${name} SYMBOLIC)
  install(FILES ${staged}/${name} DESTINATION ${folder})
endfunction()

ablate_link(experiments experiments)
ablate_link(prices.ini prices.ini)
ablate_link(templates templates)
ablate_link(include include)

# CMake leaves the toolkit's folder out of the search path, but the loader may not know of it.
if(TARGET backends_cuda)
  get_directory_property(toolkit DIRECTORY plugins/backends/cuda DEFINITION CUDAToolkit_LIBRARY_DIR)
  set_target_properties(backends_cuda PROPERTIES BUILD_RPATH ${toolkit} INSTALL_RPATH ${toolkit})
endif()

install(TARGETS ablate DESTINATION ${ABLATE_HOME})
install(TARGETS ablate_fetch ablate_program DESTINATION ${ABLATE_HOME}/modules)
install(FILES core/run/python_host.py DESTINATION ${ABLATE_HOME}/modules)

# A wheel cannot hold links, so there all lies in the program's folder, within the Python package.
if(SKBUILD)
  install(DIRECTORY experiments include templates DESTINATION ${ABLATE_HOME})
  install(FILES prices.ini DESTINATION ${ABLATE_HOME})
  return()
endif()

set(shared ${CMAKE_INSTALL_DATADIR}/ablate)
install(DIRECTORY include/ablate TYPE INCLUDE)
install(DIRECTORY experiments templates DESTINATION ${shared})
install(FILES prices.ini DESTINATION ${shared})
install(DIRECTORY docs examples TYPE DOC PATTERN CMakeLists.txt EXCLUDE PATTERN *.so EXCLUDE)
install(FILES README.md TYPE DOC OPTIONAL)
install(CODE "set(source_folder [[${PROJECT_SOURCE_DIR}]])\nset(doc_folder [[${CMAKE_INSTALL_DOCDIR}]])")
install(SCRIPT cmake/InstallLinked.cmake)
file(READ LICENSE licence)
configure_file(cmake/copyright.in ${staged}/copyright @ONLY)
install(FILES ${staged}/copyright TYPE DOC)
ablate_install_link(${CMAKE_INSTALL_BINDIR} ablate ${ABLATE_HOME}/ablate)
ablate_install_link(${ABLATE_HOME} experiments ${shared}/experiments)
ablate_install_link(${ABLATE_HOME} prices.ini ${shared}/prices.ini)
ablate_install_link(${ABLATE_HOME} templates ${shared}/templates)
ablate_install_link(${ABLATE_HOME} include ${CMAKE_INSTALL_INCLUDEDIR})

# The man page and the completion come from the program's own tables.
add_custom_command(OUTPUT ${staged}/ablate.1 ${staged}/ablate.bash
  COMMAND ablate manual man > ablate.1
  COMMAND ablate manual bash > ablate.bash
  WORKING_DIRECTORY ${staged} DEPENDS ablate VERBATIM)
add_custom_target(manual ALL DEPENDS ${staged}/ablate.1 ${staged}/ablate.bash)
add_dependencies(product manual)
install(FILES ${staged}/ablate.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${staged}/ablate.bash RENAME ablate
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

# For plugins that are built elsewhere: `pkg-config ablate`, and `find_package(ablate)`.
set(pkgconfig ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
ablate_installed_path(to_include ${pkgconfig} ${CMAKE_INSTALL_INCLUDEDIR})
configure_file(cmake/ablate.pc.in ${staged}/ablate.pc @ONLY)
install(FILES ${staged}/ablate.pc DESTINATION ${pkgconfig})

include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/ablate)
set_target_properties(ablate_api PROPERTIES EXPORT_NAME api)
install(TARGETS ablate_api EXPORT ablate INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT ablate NAMESPACE ablate:: FILE ablate-config.cmake DESTINATION ${package})
write_basic_package_version_file(${staged}/ablate-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${staged}/ablate-config-version.cmake DESTINATION ${package})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The ablate project")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Trains many seeds of each setting in an INI file, and prints ablation and sweep\ntables with their statistics.")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, dataset-fashion-mnist, gcc, libc6-dev, make")
include(CPack)
