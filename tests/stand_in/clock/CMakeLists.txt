# The clock, and the linker's options by which it takes the place of what it REPLACEs.
file(GLOB clock_sources CONFIGURE_DEPENDS *.c)
list(FILTER clock_sources EXCLUDE REGEX "/test_[^/]*$")
add_library(clock OBJECT ${clock_sources})
target_include_directories(clock PUBLIC ..)
target_link_libraries(clock PUBLIC cria_static)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${clock_sources})
foreach(source ${clock_sources})
    file(STRINGS ${source} lines REGEX "^REPLACE")
    string(REGEX MATCHALL "REPLACE\\([^,]*, [a-z_]+|REPLACE_OP\\([a-z_]+" heads "${lines}")
    list(TRANSFORM heads REPLACE ".*[ (]" LINKER:--wrap=)
    target_link_options(clock INTERFACE ${heads})
endforeach()

add_executable(bench_simulation ${PROJECT_SOURCE_DIR}/bench/simulation/run.c
                                ${PROJECT_SOURCE_DIR}/bench/simulation/bound.c)
target_link_libraries(bench_simulation PRIVATE clock)
set_target_properties(bench_simulation PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
add_executable(test_clock test_clock.c)
target_link_libraries(test_clock PRIVATE clock PkgConfig::CMOCKA)
add_test(NAME test_clock COMMAND test_clock)
