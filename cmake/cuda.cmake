# Compiles src/backend/cuda/kernels/ for each vendor that has a compiler here, and embeds the code.
# The host's side needs no SDK, and is always built. docs/users/building.md explains the variables.
option(CRIA_CUDA "Run on NVIDIA's GPUs, if nvcc or a recent clang is installed" ON)
option(CRIA_HIP "Run on AMD's GPUs, if a recent clang is installed" ON)
set(CRIA_CUDA_ARCHITECTURES "75;80;86;89;90;100;120" CACHE STRING "For nvcc, in ascending order")
set(CRIA_HIP_ARCHITECTURES "gfx1100;gfx1101;gfx1102;gfx1103;gfx1150;gfx1151;gfx1200;gfx1201"
    CACHE STRING "Any of RDNA3, RDNA3.5 and RDNA4")

set(gpu_kernels ${PROJECT_SOURCE_DIR}/src/backend/cuda/kernels)
list(FILTER library_sources EXCLUDE REGEX "/src/backend/cuda/kernels/")
file(GLOB gpu_kernel_sources CONFIGURE_DEPENDS ${gpu_kernels}/*.c)
file(GLOB_RECURSE gpu_kernel_headers CONFIGURE_DEPENDS ${gpu_kernels}/*.h
     ${PROJECT_SOURCE_DIR}/src/backend/gpu/records/*.h
     ${PROJECT_SOURCE_DIR}/src/plan/function.h)

find_program(CRIA_NVCC nvcc HINTS ENV CUDA_PATH /usr/local/cuda /opt/cuda PATH_SUFFIXES bin)
find_program(CRIA_GPU_CLANG NAMES clang-22 clang-21 clang-20 clang-19 amdclang clang
             PATHS /opt/rocm/llvm/bin)

# Whether the command in ARGN compiles a kernel: an old compiler cannot, nor an incomplete one.
function(compiles variable)
    set(${variable} TRUE PARENT_SCOPE)
    if("${ARGN}" STREQUAL "${${variable}_command}")
        return()
    endif()
    file(WRITE ${PROJECT_BINARY_DIR}/gpu/probe.c
         "#include \"backend/cuda/kernels/machine/machine.h\"\nKERNEL(probe, 32, 1, quad, quad) {(void)a;}\n")
    execute_process(COMMAND ${ARGN} probe.c -o probe WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/gpu
                    RESULT_VARIABLE status ERROR_FILE ${PROJECT_BINARY_DIR}/gpu/${variable}.log)
    if(status STREQUAL 0)
        set(${variable}_command "${ARGN}" CACHE INTERNAL "")
    else()
        set(${variable} FALSE PARENT_SCOPE)
    endif()
endfunction()

set(common_flags -std=c++17 -I${PROJECT_SOURCE_DIR}/src)
set(clang_command ${CRIA_GPU_CLANG} ${common_flags} -O3 -ffp-contract=off -fno-strict-aliasing
    --cuda-device-only -nogpuinc -nogpulib -Wall -Wextra -Wno-missing-field-initializers)
set(nvcc_command ${CRIA_NVCC} ${common_flags} -x cu --fmad=false -fatbin -Xfatbin=-compress-all
    --threads 0)
if(CRIA_WERROR)
    list(APPEND clang_command -Werror)
    list(APPEND nvcc_command -Werror all-warnings)
endif()
set(ptx_command ${clang_command} -x cuda --cuda-path=/nonexistent --cuda-feature=+ptx78 -S)
set(hip_command ${clang_command} -x hip -mcode-object-version=5 -c)
compiles(nvcc_for_nvidia ${nvcc_command} -arch=sm_90)
compiles(clang_for_nvidia ${ptx_command} --offload-arch=sm_90)
compiles(clang_for_amd ${hip_command} --offload-arch=gfx1201)
if(NOT clang_for_amd AND NOT clang_for_nvidia)
    unset(CRIA_GPU_CLANG CACHE) # A newer one may be installed before the next run.
endif()

# Compiles every file with the command in ARGN, unless CRIA_KERNELS_FROM has done so.
set(gpu_images)
macro(add_images vendor suffix sm)
    foreach(source ${gpu_kernel_sources})
        get_filename_component(name ${source} NAME_WE)
        set(image ${PROJECT_BINARY_DIR}/gpu/${name}.${suffix})
        if(CRIA_KERNELS_FROM)
            set(image ${CRIA_KERNELS_FROM}/gpu/${name}.${suffix})
        else()
            add_custom_command(OUTPUT ${image} DEPENDS ${source} ${gpu_kernel_headers} VERBATIM
                               COMMAND ${ARGN} ${source} -o ${image})
        endif()
        list(APPEND gpu_images ${image})
        set(symbol cria_${vendor}_${name}_${sm})
        string(APPEND gpu_code "EMBED(${symbol}, \"${image}\");\n")
        string(APPEND ${vendor}_modules "    {\"${name}\", ${sm}, ${symbol}, ${symbol}_end},\n")
    endforeach()
endmacro()

set(cuda_driver 0)
if(CRIA_CUDA AND nvcc_for_nvidia)
    execute_process(COMMAND ${CRIA_NVCC} --list-gpu-code OUTPUT_VARIABLE known)
    foreach(sm ${CRIA_CUDA_ARCHITECTURES})
        if(NOT known MATCHES "sm_${sm}\n")
            message(NOTICE "Leaving out sm_${sm}, which this nvcc does not know.")
            continue()
        endif()
        # The source is the same for these, so they share the compiler's first half.
        set(virtual ${sm})
        if(sm GREATER 90)
            set(virtual 90)
        elseif(sm GREATER 86 AND sm LESS 90)
            set(virtual 86)
        endif()
        list(APPEND nvcc_command -gencode arch=compute_${virtual},code=sm_${sm})
        string(APPEND cuda_built "sm_${sm} ")
    endforeach()
endif()
if(cuda_built)
    string(APPEND cuda_built compute_${virtual}) # PTX, for the GPUs to come.
    execute_process(COMMAND ${CRIA_NVCC} --version OUTPUT_VARIABLE version)
    string(REGEX REPLACE ".*release ([0-9]+).*" "\\1" major "${version}")
    math(EXPR cuda_driver "${major} * 1000")
    add_images(cuda fatbin 0 ${nvcc_command} -gencode arch=compute_${virtual},code=compute_${virtual})
elseif(CRIA_CUDA AND clang_for_nvidia)
    message(NOTICE "Building for NVIDIA with clang. nvcc 12 or later would make tighter kernels.")
    set(cuda_built "compute_75 compute_80 compute_86 compute_90")
    set(cuda_driver 11080)
    foreach(sm 75 80 86 90)
        add_images(cuda ${sm}.ptx ${sm} ${ptx_command} --offload-arch=sm_${sm})
    endforeach()
elseif(CRIA_CUDA)
    message(NOTICE "Building without CUDA, which needs nvcc 12 or clang 19, or later ones. "
                   "${PROJECT_BINARY_DIR}/gpu/*.log say what any that were found lack.")
endif()

if(CRIA_HIP AND clang_for_amd)
    string(REPLACE ";" " " hip_built "${CRIA_HIP_ARCHITECTURES}")
    list(TRANSFORM CRIA_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE hip_targets)
    add_images(hip hipfb 0 ${hip_command} ${hip_targets})
elseif(CRIA_HIP)
    message(NOTICE "Building without HIP, which needs clang 19 or later, with its lld and tools; "
                   "`scripts/packages gpu` installs them.")
endif()

configure_file(${CMAKE_CURRENT_LIST_DIR}/gpu_code.c.in gpu/code.c @ONLY)
set_source_files_properties(${PROJECT_BINARY_DIR}/gpu/code.c PROPERTIES OBJECT_DEPENDS "${gpu_images}")
list(APPEND library_sources ${PROJECT_BINARY_DIR}/gpu/code.c)
