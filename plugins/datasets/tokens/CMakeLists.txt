ablate_add_plugin(datasets tokens
  corpus.c loader.c manifest.c prepare.c token_file.c tokens.c ../npy_file.c)
target_link_libraries(datasets_tokens PRIVATE PkgConfig::CRYPTO PkgConfig::JANSSON Threads::Threads)
