cmake_minimum_required(VERSION 3.21)

file(STRINGS plugin/dprun/__init__.py version_line REGEX "^__version__")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(dprun VERSION ${version} LANGUAGES C CXX)

option(DPRUN_WERROR "Treat compiler warnings as errors" OFF)
set(DPRUN_SANITIZE "" CACHE STRING "What to pass to -fsanitize, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
add_compile_options(-Wall -Wextra $<$<BOOL:${DPRUN_WERROR}>:-Werror>)
if(DPRUN_SANITIZE)
  add_compile_options(-fsanitize=${DPRUN_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=${DPRUN_SANITIZE})
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
add_subdirectory(plugin/native)

# For `dprun lammps build`.
install(DIRECTORY lmp_src plugin/native/include DESTINATION dprun)

# The wheel's plugin is for the LAMMPS and MPICH wheels of the build environment.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "
from importlib.metadata import distribution, files
lammps = distribution('lammps')
mpi = next(file for file in files('mpich') if file.name == 'mpi.h')
print(lammps.locate_file('lammps/include/lammps'), mpi.locate().resolve().parent,
      '%04d%02d%02d' % tuple(map(int, lammps.version.split('.')[:3])), sep=';', end='')"
  OUTPUT_VARIABLE wheels RESULT_VARIABLE wheels_missing ERROR_QUIET)
if(wheels_missing)
  message(WARNING "There are no LAMMPS and MPICH wheels here, so the plugin is not built")
else()
  list(POP_FRONT wheels LAMMPS_INCLUDE_DIR LAMMPS_MPI_INCLUDE_DIR LAMMPS_RELEASE)
  set(LAMMPS_SIZES smallbig)
  set(DPRUN_PLUGIN_DESTINATION dprun)
  add_subdirectory(lmp_src)
endif()
