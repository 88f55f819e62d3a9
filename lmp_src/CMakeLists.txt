# The LAMMPS plugin, for the LAMMPS that these variables describe:
#   LAMMPS_INCLUDE_DIR      its headers
#   LAMMPS_MPI_INCLUDE_DIR  the mpi.h that it was built with
#   LAMMPS_RELEASE          its date, as in 20250722
#   LAMMPS_SIZES            smallbig, bigbig or smallsmall

string(TOUPPER "LAMMPS_${LAMMPS_SIZES}" sizes_macro)

# LAMMPS's and MPI's functions are left undefined: the process that loads the plugin has them.
add_library(dprun_pair MODULE
  dprun_deviation.cpp
  dprun_exchanging_pair.cpp
  dprun_gather.cpp
  dprun_model.cpp
  dprun_parameters.cpp
  dprun_settings.cpp
  dprun_ttm.cpp
  pair_dprun.cpp
  plugin_factory.cpp)
target_link_libraries(dprun_pair PRIVATE dprun)

add_library(dprunplugin MODULE plugin_stub.c)
set_target_properties(dprunplugin PROPERTIES PREFIX "")
target_link_libraries(dprunplugin PRIVATE ${CMAKE_DL_LIBS})

foreach(target dprun_pair dprunplugin)
  target_include_directories(${target} SYSTEM PRIVATE
    ${LAMMPS_INCLUDE_DIR} ${LAMMPS_MPI_INCLUDE_DIR})
  target_compile_definitions(${target} PRIVATE
    ${sizes_macro} DPRUN_LAMMPS_RELEASE=${LAMMPS_RELEASE} MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
endforeach()

install(TARGETS dprun_pair dprunplugin LIBRARY DESTINATION ${DPRUN_PLUGIN_DESTINATION})
