# CRIA_SANITIZE instruments everything that is built. A report ends the program.
set(CRIA_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize= takes them: address,undefined or thread")
set(CRIA_KERNELS_FROM "" CACHE PATH "Another build folder, whose vector kernels are linked as they are")

if(CRIA_SANITIZE)
    add_compile_options(-fsanitize=${CRIA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
    add_link_options(-fsanitize=${CRIA_SANITIZE})
endif()
