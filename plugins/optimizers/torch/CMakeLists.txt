# The Python half lies within the plugin's file, so it is copied and fingerprinted with it.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS bridge.py)
file(READ bridge.py bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(CONFIGURE OUTPUT bridge.inc CONTENT "${bytes}\n")

ablate_add_plugin(optimizers torch torch.c)
target_include_directories(optimizers_torch PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(optimizers_torch PRIVATE ${CMAKE_DL_LIBS})
