# Runs during installation. It copies the files and folders that the manual links to, such as the
# plugins' sources, so that the links work in `doc_folder` as they do in `source_folder`.
cmake_path(ABSOLUTE_PATH doc_folder BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
file(GLOB pages "${source_folder}/README.md" "${source_folder}/docs/*.md")
foreach(page IN LISTS pages)
  cmake_path(GET page PARENT_PATH page_folder)
  file(READ "${page}" content)
  string(REPLACE "](" "\n->" content "${content}") # a bracket would upset CMake's lists
  string(REGEX MATCHALL "\n->[^)#:]+[)#]" links "${content}")
  foreach(link IN LISTS links)
    string(REGEX REPLACE "^\n->|/?[)#]$" "" target "${link}")
    cmake_path(ABSOLUTE_PATH target BASE_DIRECTORY "${page_folder}" NORMALIZE)
    cmake_path(RELATIVE_PATH target BASE_DIRECTORY "${source_folder}" OUTPUT_VARIABLE relative)
    cmake_path(GET relative PARENT_PATH folder)
    if(NOT relative MATCHES "^(docs|examples)/")
      file(INSTALL "${target}" DESTINATION "${doc_folder}/${folder}" MESSAGE_NEVER
        PATTERN CMakeLists.txt EXCLUDE PATTERN __pycache__ EXCLUDE)
    endif()
  endforeach()
endforeach()
