# The linker routes the library's calls of these functions through inject.c.
set(wrapped calloc realloc free mmap munmap pthread_create json_load_callback
    open fopen fdopen read pread fwrite fflush fsync stat fstat statvfs realpath scandir
    linkat rename unlink mkdir chmod flock utimensat)
list(TRANSFORM wrapped PREPEND "LINKER:--wrap=")

add_executable(faults sweep.c jobs.c inject.c)
target_link_libraries(faults PRIVATE cria_workshop)
target_link_options(faults PRIVATE ${wrapped})
