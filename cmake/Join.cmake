# nvcc spends some seconds on the headers of each file, which is more than most kernels take. So a
# build for several architectures compiles the files of a folder as one; their names with internal
# linkage must therefore differ. A build for one architecture is for work on the kernels, and keeps
# the files apart, so that an edit recompiles little.

# ablate_join_cuda(NAME FOLDER...) compiles the back end's sources in these folders as NAME.cu,
# except those with flags of their own.
function(ablate_join_cuda name)
  get_target_property(root backends_cuda SOURCE_DIR)
  get_target_property(sources backends_cuda SOURCES)
  set(includes "")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${root} NORMALIZE)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${root} OUTPUT_VARIABLE relative)
    cmake_path(GET relative PARENT_PATH folder)
    set(own_flags "")
    foreach(kind IN ITEMS DEFINITIONS FLAGS OPTIONS)
      get_property(flags SOURCE ${source} TARGET_DIRECTORY backends_cuda PROPERTY COMPILE_${kind})
      string(APPEND own_flags "${flags}")
    endforeach()
    if(relative MATCHES "\\.cu$" AND "./${folder}" IN_LIST ARGN AND own_flags STREQUAL "")
      string(APPEND includes "#include \"${relative}\"\n")
      set_property(SOURCE ${source} TARGET_DIRECTORY backends_cuda PROPERTY HEADER_FILE_ONLY ON)
    endif()
  endforeach()
  set(joined ${PROJECT_BINARY_DIR}/joined/${name}.cu)
  file(CONFIGURE OUTPUT ${joined} CONTENT "${includes}")
  target_sources(backends_cuda PRIVATE ${joined})
endfunction()

list(LENGTH ABLATE_CUDA_ARCHITECTURES architecture_count)
if(TARGET backends_cuda AND architecture_count GREATER 1)
  ablate_join_cuda(common ./ ./probe)
  foreach(family IN ITEMS attention convnet graph window ladder transformer)
    ablate_join_cuda(${family} ./${family})
  endforeach()
endif()
