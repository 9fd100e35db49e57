# The files of src/base/os/ for this system. Those that only the program uses stay out of libcria.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
    message(FATAL_ERROR "src/base/os/ has no file for ${CMAKE_SYSTEM_NAME}; cria runs on Linux")
endif()
file(GLOB os_sources CONFIGURE_DEPENDS src/base/os/posix_*.c src/base/os/linux.c)
list(APPEND CRIA_LIBRARIES ${CMAKE_DL_LIBS})

set(program_only "/posix_(console|process|signals|socket)\\.c$")
list(FILTER library_sources EXCLUDE REGEX "/src/base/os/")
list(APPEND library_sources ${os_sources})
list(FILTER library_sources EXCLUDE REGEX ${program_only})
list(FILTER os_sources INCLUDE REGEX ${program_only})
add_library(cria_program_os STATIC ${os_sources})
