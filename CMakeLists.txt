cmake_minimum_required(VERSION 3.22)
project(ooc VERSION 0.1.0 DESCRIPTION "Out-of-core training" LANGUAGES C CXX)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
option(OOC_BUILD_TESTS "Build the tests, the benchmarks and the examples" ${top_level})
option(OOC_STAND_IN "With the tests, build the stand-in for a GPU, which needs Boost.Context" ON)
option(OOC_PYTHON "Build the Python package, which needs nanobind" OFF)
option(OOC_UNITY "Compile the files of a folder together, which makes a first build much quicker" ON)
option(OOC_WERROR "Treat warnings as errors" OFF)
set(OOC_CUDA AUTO CACHE STRING "Build the CUDA backend: ON, OFF, or AUTO for wherever it can be")
set(OOC_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_UNITY_BUILD ${OOC_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(GIF REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(JPEG REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(Protobuf CONFIG QUIET)  # Since version 22, only this knows what protobuf links to.
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_package(ONNX REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(PNG REQUIRED)
find_package(TBB REQUIRED)
find_package(Threads REQUIRED)
find_package(TIFF REQUIRED)
find_package(ZLIB REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)
find_path(EXIF_INCLUDE_DIR libexif/exif-data.h REQUIRED)
find_library(LEPTONICA_LIBRARY NAMES leptonica lept REQUIRED)
find_path(LEPTONICA_INCLUDE_DIR leptonica/allheaders.h REQUIRED)
find_library(WEBP_LIBRARY webp REQUIRED)
find_library(WEBP_DEMUX_LIBRARY webpdemux REQUIRED)
find_path(WEBP_INCLUDE_DIR webp/demux.h REQUIRED)
find_library(OPENJPEG_LIBRARY openjp2 REQUIRED)
find_path(OPENJPEG_INCLUDE_DIR openjpeg.h PATH_SUFFIXES openjpeg-2.5 openjpeg-2.4 REQUIRED)
find_library(NIFTI_LIBRARY nifti2)  # Optional, since conda-forge lacks it.
find_path(NIFTI_INCLUDE_DIR nifti2_io.h PATH_SUFFIXES nifti)
# Not by its package file, which on Debian also demands OpenCL's headers.
find_library(DNNL_LIBRARY dnnl REQUIRED)
find_path(DNNL_INCLUDE_DIR dnnl.h REQUIRED)

# What all of the project's own targets share, and its users do not see.
add_library(ooc_internal INTERFACE)
target_include_directories(ooc_internal INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(ooc_internal INTERFACE fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
set(cxx_options -Wall -Wextra -Wpedantic -Wno-missing-field-initializers)
if(OOC_UNITY)
  list(APPEND cxx_options $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endif()
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  list(APPEND cxx_options -O2)  # As inside a project that names no build type.
endif()
if(OOC_WERROR)
  list(APPEND cxx_options -Werror)
endif()
if(OOC_SANITIZE)
  list(APPEND cxx_options -fsanitize=${OOC_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${OOC_SANITIZE})  # The examples must load its runtime too.
endif()
target_compile_options(ooc_internal INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>")

set(library_sources "")
set(cold_sources "")
foreach(folder base data data/codecs doctor formats formats/json formats/onnx graph graph/ops kernels
    model model/layers model/trace platform report runtime scheduler storage train)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(folder MATCHES "^(doctor|formats|model|report)")
    list(APPEND cold_sources ${sources})
  else()
    list(APPEND library_sources ${sources})
  endif()
  string(REGEX REPLACE "/(ops|json)$" "" group ${folder})
  string(MAKE_C_IDENTIFIER ${group} group)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
endforeach()
file(GLOB cpu_kernel_sources CONFIGURE_DEPENDS kernels/cpu/*.cpp)
# These let loops vectorise, and keep infinities, NaNs and the order of sums. GCC's -O3 is slower:
# it merges the pixel loop of a sum into the channel loop, which then stays scalar.
set(cpu_kernel_options
  -O2 -ftree-vectorize -ffp-contract=fast -fno-math-errno -fno-trapping-math -Wno-psabi)
set_source_files_properties(${cpu_kernel_sources} PROPERTIES COMPILE_OPTIONS "${cpu_kernel_options}")

# No step spends its time in this code, which builds in two thirds of the time with -O1.
set(cold_code $<$<CONFIG:Release>:-O1>)
add_library(ooc-cold OBJECT ${cold_sources})
target_compile_options(ooc-cold PRIVATE ${cold_code})

add_library(ooc SHARED ${library_sources} ${cpu_kernel_sources} $<TARGET_OBJECTS:ooc-cold>)
add_library(ooc::ooc ALIAS ooc)
target_compile_definitions(ooc PRIVATE OOC_VERSION="${PROJECT_VERSION}")
foreach(part ooc ooc-cold)
  set_target_properties(${part} PROPERTIES UNITY_BUILD_MODE GROUP POSITION_INDEPENDENT_CODE ON)
  target_compile_features(${part} PUBLIC cxx_std_20)
  target_include_directories(${part} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_include_directories(${part} SYSTEM PRIVATE
    ${DNNL_INCLUDE_DIR} ${EXIF_INCLUDE_DIR} ${LEPTONICA_INCLUDE_DIR} ${OPENJPEG_INCLUDE_DIR}
    ${WEBP_INCLUDE_DIR})
  target_link_libraries(${part} PRIVATE
    ooc_internal ${DNNL_LIBRARY} ${OpenMP_CXX_LIBRARIES} ${CMAKE_DL_LIBS} HDF5::HDF5 TBB::tbb
    ${EXIF_LIBRARY} ${LEPTONICA_LIBRARY} GIF::GIF JPEG::JPEG PNG::PNG TIFF::TIFF ZLIB::ZLIB
    ${OPENJPEG_LIBRARY} ${WEBP_LIBRARY} ${WEBP_DEMUX_LIBRARY}
    $<IF:$<TARGET_EXISTS:ONNX::onnx_proto>,ONNX::onnx_proto,onnx_proto>)
endforeach()

if(NIFTI_LIBRARY AND NIFTI_INCLUDE_DIR)
  target_compile_definitions(ooc PRIVATE OOC_HAS_NIFTI)
  target_include_directories(ooc SYSTEM PRIVATE ${NIFTI_INCLUDE_DIR})
  target_link_libraries(ooc PRIVATE ${NIFTI_LIBRARY})
else()
  message(WARNING "The NIfTI library is missing, so this build cannot read or write .nii files.")
endif()

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_library(ooc-cli OBJECT ${cli_sources})
target_compile_options(ooc-cli PRIVATE ${cold_code})
target_compile_definitions(ooc-cli PRIVATE OOC_VERSION="${PROJECT_VERSION}")
target_link_libraries(ooc-cli PUBLIC ooc ooc_internal PRIVATE CLI11::CLI11)
add_executable(ooc-run)
target_link_libraries(ooc-run PRIVATE ooc-cli)

include(cmake/cuda.cmake)
include(cmake/mpi.cmake)
include(cmake/install.cmake)
if(OOC_PYTHON)
  include(cmake/python.cmake)
endif()

if(OOC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(bench)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
