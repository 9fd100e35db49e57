# A script: writes FILES and MARKDOWN_IT to OUTPUT as a C table. An empty MARKDOWN_IT is served as
# an empty file.
set(type.html "text/html; charset=utf-8")
set(type.css "text/css; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")

function(embed name path)
    set(hex "")
    if(path)
        file(READ "${path}" hex HEX)
    endif()
    string(REGEX REPLACE ".." "0x\\0," bytes "${hex}")
    string(MAKE_C_IDENTIFIER ${name} array)
    get_filename_component(suffix ${name} LAST_EXT)
    string(APPEND arrays "static const unsigned char ${array}[] = {${bytes}0};\n")
    string(APPEND rows "    {\"/${name}\", \"${type${suffix}}\", ${array}, sizeof ${array} - 1},\n")
    set(arrays "${arrays}" PARENT_SCOPE)
    set(rows "${rows}" PARENT_SCOPE)
endfunction()

foreach(path IN LISTS FILES)
    get_filename_component(name "${path}" NAME)
    embed(${name} "${path}")
endforeach()
embed(markdown-it.js "${MARKDOWN_IT}")
file(WRITE ${OUTPUT}
     "#include \"server/web.h\"\n${arrays}const web_asset web_assets[] = {\n${rows}    {0},\n};\n")
