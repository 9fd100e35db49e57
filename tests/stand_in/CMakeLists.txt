# Drivers that need no GPU, and the kernels that they run on fibers, all in build/stand-in/.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)
include_directories(.)

file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.c)
add_custom_target(stand_in_drivers)
function(add_driver name suffix hip collectives)
    add_library(stand_in_${name} MODULE ${driver_sources})
    set_target_properties(stand_in_${name} PROPERTIES OUTPUT_NAME ${name} SUFFIX ${suffix})
    target_compile_definitions(stand_in_${name} PRIVATE HIP=${hip})
    target_link_libraries(stand_in_${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
    target_link_options(stand_in_${name} PRIVATE LINKER:-z,nodelete)
    add_custom_command(TARGET stand_in_${name} POST_BUILD WORKING_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
                       COMMAND ${CMAKE_COMMAND} -E create_symlink lib${name}${suffix} ${collectives})
    add_dependencies(stand_in_drivers stand_in_${name})
endfunction()
add_driver(cuda .so.1 0 libnccl.so.2)
add_driver(amdhip64 .so.6 1 librccl.so.1)

add_library(stand_in_unified MODULE unified.c)
set_target_properties(stand_in_unified PROPERTIES PREFIX "" OUTPUT_NAME unified)
target_link_libraries(stand_in_unified PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(stand_in_drivers stand_in_unified)

find_library(CRIA_VULKAN_LOADER libvulkan.so.1)
if(vulkan_is_recent AND CRIA_VULKAN_LOADER)
    file(GLOB shim_sources CONFIGURE_DEPENDS vulkan/*.c)
    add_library(stand_in_vulkan MODULE ${shim_sources})
    set_target_properties(stand_in_vulkan PROPERTIES OUTPUT_NAME vulkan SUFFIX .so.1
                          LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/vulkan)
    target_compile_definitions(stand_in_vulkan PRIVATE REAL_LOADER="${CRIA_VULKAN_LOADER}")
    target_compile_options(stand_in_vulkan PRIVATE -O2 -Wno-unused-parameter)
    target_include_directories(stand_in_vulkan PRIVATE ${vulkan_includes})
    target_link_libraries(stand_in_vulkan PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
    target_link_options(stand_in_vulkan PRIVATE LINKER:-z,nodelete)
    add_dependencies(stand_in_drivers stand_in_vulkan)
endif()

# The empty library only lends its name, under which the tests put the real one.
add_library(openvino_real SHARED openvino/empty.c)
set_target_properties(openvino_real PROPERTIES PREFIX "" OUTPUT_NAME real
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_library(stand_in_openvino MODULE openvino/devices.c openvino/graphs.c openvino/requests.c)
set_target_properties(stand_in_openvino PROPERTIES PREFIX "" OUTPUT_NAME openvino
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
target_compile_options(stand_in_openvino PRIVATE -Wno-unused-parameter)
target_link_options(stand_in_openvino PRIVATE LINKER:--no-as-needed)
target_link_libraries(stand_in_openvino PRIVATE openvino_real Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(stand_in_drivers stand_in_openvino)

add_compile_options(-march=native)
file(GLOB fiber_sources CONFIGURE_DEPENDS fibers/*.c)
add_library(fibers OBJECT ${fiber_sources})
target_compile_options(fibers PRIVATE -O3 -fcf-protection=none)

# What traps would give other results on a GPU than here, or end the kernel.
add_compile_options(-O1 -fno-strict-aliasing -Wframe-larger-than=16384
                    -fsanitize=alignment,bounds,shift-exponent -fsanitize-undefined-trap-on-error)
add_compile_definitions(CRIA_MACHINE_HEADER="fibers/machine.h")
function(add_kernels target family)
    add_library(${target} MODULE ${ARGN} $<TARGET_OBJECTS:fibers>)
    set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${family})
    string(REPLACE sm_ SM= definition ${family})
    string(REPLACE gfx1100 RDNA=3 definition ${definition})
    string(REPLACE gfx1201 RDNA=4 definition ${definition})
    target_compile_definitions(${target} PRIVATE ${definition})
    target_link_libraries(${target} PRIVATE m)
endfunction()

foreach(family gfx1100 gfx1201 sm_75 sm_80 sm_90)
    add_kernels(stand_in_${family} ${family} ${gpu_kernel_sources})
endforeach()

# These test the stand-in itself. Their folder goes before its own in LD_LIBRARY_PATH.
string(APPEND CMAKE_LIBRARY_OUTPUT_DIRECTORY /probes)
foreach(family gfx1100 gfx1201 sm_90)
    add_kernels(probes_${family} ${family} probes/instructions.c probes/faults.c)
endforeach()
