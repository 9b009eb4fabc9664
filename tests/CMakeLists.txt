ablate_set_for_tests(ABLATE_OFFLINE 1)
if(ABLATE_SANITIZE)
  # GCC 12's runtime misjudges the thread-local block of a loaded library if it begins 16 bytes into
  # a page, and the search for leaks then crashes. Leaks are found without that hook, too.
  ablate_set_for_tests(ASAN_OPTIONS "intercept_tls_get_addr=0:\$ENV{ASAN_OPTIONS}")
endif()
ablate_add_subdirectories()
