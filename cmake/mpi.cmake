# Only Open MPI's header is used here. Its library is loaded when mpirun starts the program.
option(CRIA_MPI "Run across machines, if Open MPI's header is installed" ON)
if(CRIA_MPI AND NOT CMAKE_CROSSCOMPILING)
    pkg_check_modules(OPEN_MPI QUIET ompi-c)
    if(OPEN_MPI_FOUND)
        list(TRANSFORM OPEN_MPI_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE mpi_flags)
        set_source_files_properties(src/place/ranks/open_mpi.c PROPERTIES
                                    COMPILE_DEFINITIONS CRIA_MPI COMPILE_OPTIONS "${mpi_flags}")
    endif()
endif()
