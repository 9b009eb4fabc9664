ablate_add_library(run PUBLIC
  ablate_analysis ablate_data ablate_engine ablate_machine ablate_plan ablate_render ablate_store)
set_property(SOURCE run_log.c PROPERTY COMPILE_DEFINITIONS ABLATE_VERSION="${PROJECT_VERSION}"
  ABLATE_COMPILER="${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}")

# Of the program, only the code that trains counts in a trial's identity. The linker finds it: it
# takes from the libraries just the objects that the engine needs. Nothing loads the result.
file(CONFIGURE OUTPUT nothing.c CONTENT "typedef int nothing;\n")
add_library(trainer_code MODULE ${CMAKE_CURRENT_BINARY_DIR}/nothing.c)
target_link_libraries(trainer_code PRIVATE ablate_engine)
target_link_options(trainer_code PRIVATE LINKER:--undefined=engine_train LINKER:--strip-all
  LINKER:-Map=${CMAKE_CURRENT_BINARY_DIR}/trainer_code.map)
set_target_properties(trainer_code PROPERTIES SKIP_BUILD_RPATH ON)
add_custom_command(OUTPUT trainer_digest.h DEPENDS trainer_code
  COMMAND ${CMAKE_COMMAND} -DCODE=$<TARGET_FILE:trainer_code> -DHEADER=trainer_digest.h
          -P ${PROJECT_SOURCE_DIR}/cmake/TrainerDigest.cmake)
target_sources(ablate_run PRIVATE trainer_digest.h)
target_include_directories(ablate_run PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
