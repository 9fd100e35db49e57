cmake_minimum_required(VERSION 3.20)
project(cria VERSION 0.1.0 DESCRIPTION "An exact and fast LLM inference engine" LANGUAGES C)

option(CRIA_TESTS "Build the unit tests" OFF)
option(CRIA_FUZZ "Build the fuzzers, with Clang" OFF)
option(CRIA_WERROR "Treat warnings as errors" OFF)
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Exactness: the compiler may never fuse a multiply and an add that the source keeps apart.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra $<$<BOOL:${CRIA_WERROR}>:-Werror>)
add_compile_options(-Wno-missing-field-initializers) # Table rows leave out trailing zeros.
add_compile_definitions(_GNU_SOURCE CRIA_VERSION_STRING="${PROJECT_VERSION}")
include_directories(include src)
include(cmake/sanitize.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
set(CRIA_PACKAGES jansson libpcre2-8 libutf8proc libcrypto libxxhash hwloc)
pkg_check_modules(CRIA_DEPS REQUIRED IMPORTED_TARGET ${CRIA_PACKAGES})
pkg_check_modules(PROGRAM_DEPS REQUIRED IMPORTED_TARGET libcurl>=7.83 libedit libmicrohttpd)
set(CRIA_LIBRARIES PkgConfig::CRIA_DEPS Threads::Threads m)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/(hub|workshop)/") # These are the program's.
include(cmake/os.cmake)
include(cmake/cuda.cmake)
include(cmake/vulkan.cmake)
include(cmake/kernels.cmake)
include(cmake/mpi.cmake)
add_library(cria_objects OBJECT ${library_sources})
target_link_libraries(cria_objects PRIVATE ${CRIA_LIBRARIES})

add_library(cria_static STATIC $<TARGET_OBJECTS:cria_objects> ${kernel_objects})
add_library(cria_shared SHARED $<TARGET_OBJECTS:cria_objects> ${kernel_objects})
target_link_libraries(cria_static PUBLIC ${CRIA_LIBRARIES})
target_link_libraries(cria_shared PRIVATE ${CRIA_LIBRARIES})
set_target_properties(cria_static cria_shared PROPERTIES OUTPUT_NAME cria)
set_target_properties(cria_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

file(GLOB_RECURSE workshop_sources CONFIGURE_DEPENDS src/workshop/*.c)
add_library(cria_workshop STATIC ${workshop_sources})
target_link_libraries(cria_workshop PUBLIC cria_static)

file(GLOB_RECURSE program_sources CONFIGURE_DEPENDS app/cli/*.c app/server/*.c src/hub/*.c)
add_executable(cria ${program_sources})
target_include_directories(cria PRIVATE app)
target_link_libraries(cria PRIVATE cria_program_os cria_workshop PkgConfig::PROGRAM_DEPS)
include(cmake/web.cmake)

# Examples link to the shared library, so they can use nothing but what it exports.
add_custom_target(examples)
file(GLOB example_sources CONFIGURE_DEPENDS examples/*.c)
foreach(source ${example_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(example_${name} ${source})
    target_link_libraries(example_${name} PRIVATE cria_shared)
    add_dependencies(examples example_${name})
endforeach()

add_executable(bench_kernels EXCLUDE_FROM_ALL bench/kernels.c)
target_link_libraries(bench_kernels PRIVATE cria_static)
add_executable(bench_masks EXCLUDE_FROM_ALL bench/masks.c)
target_link_libraries(bench_masks PRIVATE cria_static)

include(cmake/install.cmake)
include(cmake/manual.cmake)
include(cmake/package.cmake)

if(CRIA_TESTS)
    enable_testing()
    add_subdirectory(tests/unit)
    add_subdirectory(tests/faults)
    if(NOT CRIA_SANITIZE) # A sanitized program runs on the ordinary build's.
        add_subdirectory(tests/stand_in)
        add_subdirectory(tests/stand_in/clock)
    endif()
    add_subdirectory(tests/emulated EXCLUDE_FROM_ALL)
endif()
if(CRIA_TESTS OR CRIA_FUZZ)
    add_subdirectory(tests/fuzz)
endif()
