# Every fuzz_*.c is a libFuzzer target. Without CRIA_FUZZ they are only compiled.
file(GLOB target_sources CONFIGURE_DEPENDS fuzz_*.c)
if(NOT CRIA_FUZZ)
    add_library(fuzzers OBJECT support.c ${target_sources})
    target_link_libraries(fuzzers PRIVATE ${CRIA_LIBRARIES})
    return()
endif()

# The parsers need no back end, whose kernels take minutes to instrument.
set(parser_sources ${library_sources})
list(FILTER parser_sources INCLUDE REGEX
    "/src/((arch|base|cache|chat|format|plan|quant|sample|token)/.*|model/model)\\.c$")
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
add_library(fuzzed STATIC support.c ${parser_sources})
target_compile_options(fuzzed PUBLIC -O1 -g1 -fsanitize=fuzzer-no-link ${sanitizers})
target_link_libraries(fuzzed PUBLIC ${CRIA_LIBRARIES} -fsanitize=fuzzer ${sanitizers})

add_custom_target(fuzzers)
foreach(source ${target_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE fuzzed)
    add_dependencies(fuzzers ${name})
endforeach()
