# Embeds the chat page in the program, with the system's markdown-it if there is one.
find_file(CRIA_MARKDOWN_IT NAMES markdown-it.min.js markdown-it.js
          PATHS /usr/share/javascript/markdown-it NO_DEFAULT_PATH
          DOC "markdown-it's browser bundle, for the chat page")
set(markdown_it "")
if(CRIA_MARKDOWN_IT)
    set(markdown_it ${CRIA_MARKDOWN_IT})
else()
    message(NOTICE "markdown-it was not found, so the chat page will show plain text.")
endif()

file(GLOB web_files CONFIGURE_DEPENDS app/server/web/*.html app/server/web/*.css
     app/server/web/*.js app/server/web/*.svg)
add_custom_command(
    OUTPUT web_assets.c
    COMMAND ${CMAKE_COMMAND} "-DFILES=${web_files}" -DMARKDOWN_IT=${markdown_it}
            -DOUTPUT=web_assets.c -P ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
    DEPENDS ${web_files} ${markdown_it} ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
    VERBATIM)
target_sources(cria PRIVATE web_assets.c)
