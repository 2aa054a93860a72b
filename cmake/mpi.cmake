# MPI: a module that the library loads when a launcher has started several processes.
find_package(MPI QUIET COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "Building without MPI: it was not found, so mpirun and srun will not work.")
  return()
endif()

add_library(ooc-mpi MODULE runtime/mpi/mpi_transport.cpp)
target_compile_definitions(ooc-mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_link_libraries(ooc-mpi PRIVATE ooc ooc_internal MPI::MPI_C)
add_dependencies(ooc-run ooc-mpi)
