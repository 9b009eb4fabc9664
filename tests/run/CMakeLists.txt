add_executable(mock_trainer mock_trainer.c)
target_link_libraries(mock_trainer PRIVATE m)
if(ABLATE_SANITIZE)
  # It is started some thousand times, and is not what is under test.
  target_compile_options(mock_trainer PRIVATE -fno-sanitize=all)
  target_link_options(mock_trainer PRIVATE -fno-sanitize=all)
endif()

foreach(name fault late_fault rand_fault)
  add_library(${name}_trick MODULE fault_trick.c)
  target_link_libraries(${name}_trick PRIVATE ablate_api)
endforeach()
target_compile_definitions(late_fault_trick PRIVATE AT_PREDICTION)
target_compile_definitions(rand_fault_trick PRIVATE CALLS_RAND)
add_library(old_fault_trick MODULE fault_trick.c)
target_include_directories(old_fault_trick PRIVATE ../abi/1.1)
target_compile_definitions(old_fault_trick PRIVATE _GNU_SOURCE)

add_library(several_backend MODULE several_backend.c)
target_link_libraries(several_backend PRIVATE ablate_api ${CMAKE_DL_LIBS})
target_compile_definitions(several_backend PRIVATE CPU_BACKEND="$<TARGET_FILE:backends_cpu>")

add_library(run_fixture STATIC built_in.c fixture.c)
target_link_libraries(run_fixture PUBLIC test_support PkgConfig::JANSSON)
target_compile_definitions(run_fixture PUBLIC
  MOCK_TRAINER="$<TARGET_FILE:mock_trainer>"
  SEVERAL_BACKEND="$<TARGET_FILE:several_backend>"
  FAULT_PLUGIN="$<TARGET_FILE:fault_trick>"
  LATE_FAULT_PLUGIN="$<TARGET_FILE:late_fault_trick>")
add_dependencies(run_fixture ablate ablate_fetch mock_trainer several_backend fault_trick late_fault_trick
  backends_cpu datasets_mnist models_airbench optimizers_sgd schedules_constant
  tricks_ema tricks_flip tricks_tta)

foreach(name built_in checkpoints command designs devices identity recovery)
  ablate_add_test(run_${name} test_${name}.c LINK run_fixture)
endforeach()
ablate_add_test(run_sharing test_sharing.c LINK run_fixture mock_nvml)
target_compile_definitions(test_run_sharing PRIVATE OLD_FAULT_PLUGIN="$<TARGET_FILE:old_fault_trick>"
  RAND_FAULT_PLUGIN="$<TARGET_FILE:rand_fault_trick>")
add_dependencies(test_run_sharing old_fault_trick rand_fault_trick)
ablate_add_test(run_flags test_flags.c LINK run_fixture ablate_cli)
ablate_add_test(run_order test_order.c LINK test_support ablate_run)
ablate_add_test(run_output test_output.c LINK test_support ablate_run)

find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
  # Not a version manager's shim, which would take longer to start than the tests to run.
  execute_process(COMMAND ${Python3_EXECUTABLE} -c "import sys; print(sys.executable, end='')"
    OUTPUT_VARIABLE python)
  foreach(name python_project serve)
    ablate_add_test(run_${name} test_${name}.c LINK run_fixture)
    target_compile_definitions(test_run_${name} PRIVATE PYTHON="${python}")
  endforeach()
endif()
