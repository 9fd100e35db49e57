# The man page and the shells' completions, written by a small program from the table of options.
if(CMAKE_CROSSCOMPILING)
    return()
endif()

add_executable(write_manual app/manual/manual.c)
target_include_directories(write_manual PRIVATE app)

set(folder ${PROJECT_BINARY_DIR}/manual)
set(pages ${folder}/cria.1 ${folder}/cria.bash ${folder}/_cria ${folder}/cria.fish)
file(MAKE_DIRECTORY ${folder})
add_custom_command(OUTPUT ${pages} COMMAND write_manual ${pages} DEPENDS write_manual VERBATIM)
add_custom_target(manual DEPENDS ${pages})
add_dependencies(cria manual)

install(FILES ${folder}/cria.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${folder}/cria.bash RENAME cria DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${folder}/cria.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
# Debian's zsh looks in the first under /usr, and every zsh looks in the second under /usr/local.
foreach(place vendor-completions site-functions)
    install(FILES ${folder}/_cria DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${place})
endforeach()
