# The kernels of vector/ are compiled once per instruction-set level, and only they get its flags.
set(cpu ${PROJECT_SOURCE_DIR}/src/backend/cpu)
list(FILTER library_sources EXCLUDE REGEX "/backend/cpu/(vector|scalar)/")

file(GLOB vector_sources CONFIGURE_DEPENDS ${cpu}/vector/*.c)
file(GLOB scalar_sources CONFIGURE_DEPENDS ${cpu}/scalar/*.c)
set(float_sources ${vector_sources})
list(FILTER float_sources EXCLUDE REGEX "/(products|quantize|panel|unpack_[a-z0-9_]+)\\.c$")

set(kernel_objects)
function(add_level name header)
    cmake_parse_arguments(level "" "" "FLAGS;SOURCES" ${ARGN})
    add_library(kernels_${name} OBJECT ${level_SOURCES})
    target_compile_options(kernels_${name} PRIVATE ${level_FLAGS})
    target_compile_definitions(kernels_${name} PRIVATE
        CRIA_LEVEL=${name} CRIA_LEVEL_HEADER="backend/cpu/${header}")
    set(kernel_objects ${kernel_objects} $<TARGET_OBJECTS:kernels_${name}> PARENT_SCOPE)
endfunction()

add_level(scalar scalar/scalar.h SOURCES ${float_sources} ${scalar_sources})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(avx2 -mavx2 -mfma -mf16c)
    add_level(avx2 x86/avx2.h SOURCES ${vector_sources} FLAGS ${avx2})
    add_level(avxvnni x86/avxvnni.h SOURCES ${vector_sources} FLAGS ${avx2} -mavxvnni)
    add_level(avx512 x86/avx512.h SOURCES ${vector_sources}
        FLAGS ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    # GCC's early scheduling pass hoists the loads of an unrolled block until they spill.
    set(arm $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
    add_level(neon arm/neon.h SOURCES ${vector_sources} FLAGS ${arm})
    add_level(dotprod arm/dotprod.h SOURCES ${vector_sources} FLAGS ${arm} -march=armv8.2-a+dotprod)
    add_level(i8mm arm/i8mm.h SOURCES ${vector_sources} FLAGS ${arm} -march=armv8.2-a+dotprod+i8mm)
endif()

# The quantizer's searches are plain C for the compiler to vectorize. x86-64 gets them twice.
file(GLOB search_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/quant/search/*.c)
set_source_files_properties(${search_sources} PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    add_library(search_avx2 OBJECT ${search_sources})
    target_compile_options(search_avx2 PRIVATE -mavx2)
    target_compile_definitions(search_avx2 PRIVATE CRIA_SEARCH_AVX2)
    list(APPEND kernel_objects $<TARGET_OBJECTS:search_avx2>)
endif()
