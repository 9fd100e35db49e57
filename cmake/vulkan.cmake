# The Vulkan back end needs its headers and glslc to build, and links to neither. Each shader is
# compiled once: its variants are specialization constants, which the driver fills in.
option(CRIA_VULKAN "Run on GPUs, if glslc and Vulkan's headers are installed" ON)
if(CRIA_VULKAN AND NOT CMAKE_CROSSCOMPILING)
    find_program(CRIA_GLSLC glslc)
    find_file(CRIA_VULKAN_HEADER vulkan/vulkan_core.h)
endif()
if(CRIA_VULKAN AND CRIA_GLSLC AND CRIA_VULKAN_HEADER)
    file(STRINGS ${CRIA_VULKAN_HEADER} vulkan_is_recent REGEX "define VK_VERSION_1_3")
endif()
if(NOT vulkan_is_recent)
    message(NOTICE "Building without Vulkan, which needs glslc and the headers of version 1.3.")
    list(FILTER library_sources EXCLUDE REGEX "/src/backend/vulkan/")
    list(APPEND library_sources src/backend/vulkan/absent.c)
    return()
endif()
list(FILTER library_sources EXCLUDE REGEX "/src/backend/vulkan/absent\\.c$")

set(shaders ${PROJECT_SOURCE_DIR}/src/backend/vulkan/shaders)
file(GLOB shader_sources CONFIGURE_DEPENDS ${shaders}/*.comp)
file(GLOB_RECURSE shader_includes CONFIGURE_DEPENDS ${shaders}/*.glsl ${shaders}/../../gpu/records/common.h)
set(embedded "#include \"backend/vulkan/device.h\"\n")

macro(add_shader name source)
    set(words ${PROJECT_BINARY_DIR}/shaders/${name}.inc)
    add_custom_command(OUTPUT ${words} DEPENDS ${source} ${shader_includes} VERBATIM
        COMMAND ${CRIA_GLSLC} --target-env=vulkan1.2 -mfmt=c ${hashed_names} ${ARGN} ${source}
                -o ${words})
    list(APPEND library_sources ${words})
    string(APPEND embedded "static const uint32_t spirv_${name}[] =\n#include \"${name}.inc\"\n;\n")
    string(APPEND listed "{\"${name}\", spirv_${name}, sizeof spirv_${name}},\n")
endmacro()

# Cooperative matrices need a compiler and headers of late 2023 or after.
file(STRINGS ${CRIA_VULKAN_HEADER} headers_have_matrices REGEX "define VK_KHR_cooperative_matrix")
execute_process(COMMAND ${CRIA_GLSLC} --target-env=vulkan1.2 ${shaders}/product_matrices.comp -o -
                RESULT_VARIABLE glslc_lacks_matrices OUTPUT_QUIET ERROR_QUIET)
if(headers_have_matrices AND NOT glslc_lacks_matrices)
    set(vulkan_definitions CRIA_COOPERATIVE_MATRICES)
else()
    list(FILTER shader_sources EXCLUDE REGEX "/product_matrices\\.comp$")
endif()

foreach(source ${shader_sources})
    get_filename_component(name ${source} NAME_WE)
    add_shader(${name} ${source})
    # A device without an instruction rejects any shader that mentions it.
    if(name MATCHES "^product_(few|many)$")
        add_shader(${name}_dot ${source} -DINTEGER_DOT)
    endif()
endforeach()
string(APPEND embedded "const cria_shader cria_shaders[] = {\n${listed}{0}};\n")
file(CONFIGURE OUTPUT shaders/shaders.c CONTENT "${embedded}" @ONLY)
list(APPEND library_sources ${PROJECT_BINARY_DIR}/shaders/shaders.c)

set(vulkan_sources ${library_sources})
list(FILTER vulkan_sources INCLUDE REGEX "/src/backend/vulkan/|/shaders\\.c$")
get_filename_component(vulkan_includes ${CRIA_VULKAN_HEADER}/../.. ABSOLUTE)
set_source_files_properties(${vulkan_sources} PROPERTIES INCLUDE_DIRECTORIES ${vulkan_includes}
                            COMPILE_DEFINITIONS "${vulkan_definitions}")
