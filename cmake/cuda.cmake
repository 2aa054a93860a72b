# The CUDA backend: a module that the library loads at run time.
if(NOT OOC_CUDA)
  return()
endif()

find_package(CUDAToolkit 12 QUIET)
if(CUDAToolkit_FOUND)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(NOT CUDAToolkit_FOUND OR NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  if(NOT OOC_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "OOC_CUDA is on, but CUDA 12 or later with cuDNN 9 was not found.")
  elseif(CUDAToolkit_FOUND)
    message(WARNING "Building without the CUDA backend: CUDA was found, but cuDNN 9 was not.")
  else()
    message(STATUS "Building without the CUDA backend: no toolkit of version 12 or later was found.")
  endif()
  return()
endif()

# Machine code serves later cards of the same major version, and needs no driver as new as the
# toolkit. The kernels use nothing that the oldest card lacks, so one PTX serves for all of them,
# and for cards to come. That more than halves the time to compile.
set(cuda_code_options "")
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  if(CUDAToolkit_VERSION_MAJOR LESS 13)
    set(cards 50 52 60 70 80 90)
  else()
    set(cards 75 80 90)
  endif()
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND cards 100 120)
  endif()
  list(GET cards 0 oldest)
  list(JOIN cards ",sm_" cards)
  set(cuda_code_options --gpu-architecture=compute_${oldest} --gpu-code=compute_${oldest},sm_${cards})
  set(CMAKE_CUDA_ARCHITECTURES OFF)
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # CMake before 3.25.2 does not know it.

file(GLOB cuda_sources CONFIGURE_DEPENDS kernels/cuda/*.cpp runtime/cuda/*.cpp)
add_library(ooc-cuda-functors OBJECT kernels/cuda/functors.cu)
set_target_properties(ooc-cuda-functors PROPERTIES
  POSITION_INDEPENDENT_CODE ON CUDA_STANDARD 20 CUDA_EXTENSIONS OFF UNITY_BUILD OFF)
target_include_directories(ooc-cuda-functors PRIVATE . include ${CUDNN_INCLUDE_DIR})
target_compile_options(ooc-cuda-functors PRIVATE ${cuda_code_options} --threads=0
  --expt-relaxed-constexpr -Werror=cross-execution-space-call
  -Wno-deprecated-gpu-targets -Xptxas=--warn-on-spills
  $<$<BOOL:${OOC_WERROR}>:-Xptxas=--warning-as-error>)

# Objects of their own, so that they can be compiled without the library.
add_library(ooc-cuda-host OBJECT ${cuda_sources})
set_target_properties(ooc-cuda-host PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(ooc-cuda-host PRIVATE include)
target_include_directories(ooc-cuda-host SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
target_link_libraries(ooc-cuda-host PUBLIC ooc_internal CUDA::cudart CUDA::cublas)
# It runs only while planning and tuning, and cudnn-frontend's headers take long to optimise.
set_source_files_properties(kernels/cuda/cudnn_engines.cpp PROPERTIES COMPILE_OPTIONS -Og)

add_library(ooc-cuda MODULE $<TARGET_OBJECTS:ooc-cuda-functors>)
target_link_libraries(ooc-cuda PRIVATE ooc-cuda-host ooc ${CUDNN_LIBRARY} ${CMAKE_DL_LIBS})
target_link_options(ooc-cuda PRIVATE LINKER:--no-undefined)
include(${CMAKE_CURRENT_LIST_DIR}/cudnn_frontend.cmake)
add_dependencies(ooc-run ooc-cuda)
message(STATUS "Building the CUDA backend with CUDA ${CUDAToolkit_VERSION}")
