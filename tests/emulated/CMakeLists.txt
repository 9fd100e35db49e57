# The target `emulated`: the kernel tests and a logits driver, for levels that this processor may
# lack. Built for ARM64 they run under QEMU; built for x86-64 they hold levels compiled over SIMDe.
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF) # clang-tidy has seen these sources already.
set(unit ${PROJECT_SOURCE_DIR}/tests/unit)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    # Only what turns a GGUF file and token ids into logits, so that no library has to be ported.
    set(sources ${library_sources})
    list(FILTER sources INCLUDE REGEX "/src/((arch|backend|base|cache|format|plan|quant)/|place/(context|cut/partition|decide/|group/member|local/devices))")
    list(FILTER sources EXCLUDE REGEX "/src/(base/cpu|cache/(block_files|disk_cache|identity|prefix))\\.c$")
    add_library(emulated_library STATIC ${sources} arm64/stand_ins.c arm64/cmocka.c ${kernel_objects})
    target_compile_definitions(emulated_library PRIVATE XXH_INLINE_ALL)
    target_include_directories(emulated_library PUBLIC arm64)
    # Each family's row also points to its importer, which uses jansson and is never called here.
    target_link_libraries(emulated_library PUBLIC
        Threads::Threads m -static -Wl,--unresolved-symbols=ignore-all)
    set(own_objects)
else()
    # These objects come first in the link, so the library's own are left out.
    foreach(name avxvnni avx512)
        add_library(simde_${name} OBJECT ${vector_sources})
        target_compile_options(simde_${name} PRIVATE -O1 -mavx2 -mfma -mf16c -Wno-psabi)
        target_include_directories(simde_${name} PRIVATE x86)
        target_compile_definitions(simde_${name} PRIVATE CRIA_LEVEL=${name}
            CRIA_LEVEL_HEADER="emulation.h" EMULATED_HEADER="backend/cpu/x86/${name}.h")
    endforeach()
    set(own_objects x86/every_feature.c $<TARGET_OBJECTS:simde_avxvnni> $<TARGET_OBJECTS:simde_avx512>)
    add_library(emulated_library INTERFACE)
    target_link_libraries(emulated_library INTERFACE cria_static ${CMOCKA_LDFLAGS})
endif()

add_custom_target(emulated)
foreach(source logits.c ${unit}/test_kernels.c ${unit}/test_products.c ${unit}/test_recurrences.c)
    get_filename_component(name ${source} NAME_WE)
    add_executable(emulated_${name} ${source} ${unit}/support/check.c ${own_objects})
    set_target_properties(emulated_${name} PROPERTIES OUTPUT_NAME ${name})
    target_include_directories(emulated_${name} PRIVATE ${unit})
    target_link_libraries(emulated_${name} PRIVATE emulated_library)
    add_dependencies(emulated emulated_${name})
endforeach()
