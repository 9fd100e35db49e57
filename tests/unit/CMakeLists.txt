# Every test_*.c is a cmocka program; the files in support/ are shared by all of them.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
add_compile_definitions(CRIA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC cria_static PkgConfig::CMOCKA)

# The end-to-end tests run these on their models.
add_executable(interleave ../drivers/interleave.c)
target_link_libraries(interleave PRIVATE test_support)
add_executable(heads ../drivers/heads.c)
target_link_libraries(heads PRIVATE cria_static)
add_executable(matcher ../drivers/matcher.c)
target_link_libraries(matcher PRIVATE cria_static)
if(vulkan_is_recent)
    add_executable(hot_shaders ../drivers/hot_shaders.c)
    target_include_directories(hot_shaders PRIVATE ${vulkan_includes})
    target_link_libraries(hot_shaders PRIVATE cria_static)
endif()

file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${test_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE test_support)
    add_test(NAME ${name} COMMAND ${name})
endforeach()
