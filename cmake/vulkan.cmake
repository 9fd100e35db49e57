# The Vulkan back end needs its headers and glslc to build, and links to neither. Each shader is
# compiled as it is and plain. Its variants are specialization constants, which the driver fills in.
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
set(built ${PROJECT_BINARY_DIR}/shaders)
file(GLOB shader_sources CONFIGURE_DEPENDS ${shaders}/*.comp)

# The system's glslc, or if that is too old for cooperative matrices, the one from scripts/conda.
file(WRITE ${built}/probe.comp
     "#version 460\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n")
set(glslc ${CRIA_GLSLC})
set(vulkan_has_matrices false)
foreach(candidate ${CRIA_GLSLC} ${PROJECT_BINARY_DIR}/tools/glslc/bin/glslc)
    execute_process(COMMAND ${candidate} --target-env=vulkan1.2 ${built}/probe.comp -o -
                    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
    if(status STREQUAL 0)
        set(glslc ${candidate})
        set(vulkan_has_matrices true)
        break()
    endif()
endforeach()
if(NOT vulkan_has_matrices)
    message(NOTICE "Building Vulkan without cooperative matrices, so prompts will be slower. They "
                   "need glslc 2024 or later, which make gets if micromamba or conda is installed.")
    list(FILTER shader_sources EXCLUDE REGEX "_matrices\\.comp$")
endif()

file(GLOB records CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backend/gpu/records/*.h)
set(translator ${CMAKE_CURRENT_LIST_DIR}/records.cmake)
add_custom_command(OUTPUT ${built}/records.glsl VERBATIM
    DEPENDS ${translator} ${records} ${PROJECT_SOURCE_DIR}/src/plan/function.h
    COMMAND ${CMAKE_COMMAND} -DCC=${CMAKE_C_COMPILER} -DSOURCE=${PROJECT_SOURCE_DIR}/src
            -DOUTPUT=${built}/records.glsl -P ${translator})
list(APPEND library_sources ${built}/records.glsl)

# Compiles `source` to a C initializer in `output`.
function(compile_shader output source)
    add_custom_command(OUTPUT ${output} DEPENDS ${source} ${built}/records.glsl VERBATIM
        DEPFILE ${output}.d
        COMMAND ${glslc} --target-env=vulkan1.2 -I${built} -mfmt=c -MD -MF ${output}.d ${ARGN}
                ${source} -o ${output})
endfunction()

macro(embed_shader array source)
    compile_shader(${built}/${array}.inc ${source} ${ARGN})
    list(APPEND library_sources ${built}/${array}.inc)
    string(APPEND embedded "static const uint32_t ${array}[] =\n#include \"${array}.inc\"\n;\n")
    string(APPEND listed ", {${array}, sizeof ${array}}")
endmacro()

set(embedded "#include \"backend/vulkan/spirv.h\"\n")
foreach(source ${shader_sources})
    get_filename_component(name ${source} NAME_WE)
    string(APPEND listed "{\"${name}\"")
    embed_shader(full_${name} ${source})
    if(NOT name MATCHES "_matrices$")
        embed_shader(plain_${name} ${source} -DPLAIN)
    endif()
    string(APPEND listed "},\n")
endforeach()
string(APPEND embedded "const cria_shader cria_shaders[] = {\n${listed}{0}};\n"
                       "const bool cria_has_matrix_shaders = ${vulkan_has_matrices};\n")
file(CONFIGURE OUTPUT shaders/shaders.c CONTENT "${embedded}" @ONLY)
list(APPEND library_sources ${PROJECT_BINARY_DIR}/shaders/shaders.c)

set(vulkan_sources ${library_sources})
list(FILTER vulkan_sources INCLUDE REGEX "/src/backend/vulkan/|/shaders\\.c$")
get_filename_component(vulkan_includes ${CRIA_VULKAN_HEADER}/../.. ABSOLUTE)
set_source_files_properties(${vulkan_sources} PROPERTIES INCLUDE_DIRECTORIES ${vulkan_includes})
