# Everything installed finds its neighbours by relative paths, so the prefix can be chosen at
# install time, and moved afterwards.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS cria)
install(TARGETS cria_shared cria_static EXPORT cria INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/cria.h TYPE INCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)
if(CRIA_MARKDOWN_IT) # The program holds a copy of it.
    install(FILES /usr/share/doc/libjs-markdown-it/copyright TYPE DOC RENAME copyright.markdown-it OPTIONAL)
endif()

# cria.pc names libraries, not packages: with Requires.private, even users of the shared library
# would need every dependency's development files.
list(JOIN CRIA_PACKAGES " " required_packages)
list(JOIN CRIA_DEPS_LDFLAGS " " private_libraries)
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" prefix_from_pkgconfig "${prefix_from_pkgconfig}")
configure_file(cmake/cria.pc.in cria.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/cria.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/cria)
set_target_properties(cria_shared PROPERTIES EXPORT_NAME cria)
set_target_properties(cria_static PROPERTIES EXPORT_NAME static)
install(EXPORT cria NAMESPACE cria:: FILE cria-targets.cmake DESTINATION ${package_folder})
configure_file(cmake/cria-config.cmake.in cria-config.cmake @ONLY)
write_basic_package_version_file(cria-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/cria-config.cmake ${PROJECT_BINARY_DIR}/cria-config-version.cmake
        DESTINATION ${package_folder})
