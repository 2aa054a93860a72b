# The stand-in, and copies of ooc-run and the tests that link it. It has the driver's name, and comes
# before NVIDIA's libraries, so the backend's calls reach it.
find_library(BLAS_LIBRARY blas REQUIRED)

file(GLOB stand_in_sources CONFIGURE_DEPENDS *.cpp)
file(GLOB stand_in_tests CONFIGURE_DEPENDS *_test.cpp)
list(REMOVE_ITEM stand_in_sources ${stand_in_tests})

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)

set(host_kernel_options -fvisibility=hidden -fno-strict-aliasing)
set_source_files_properties(functors.cpp PROPERTIES COMPILE_OPTIONS "${host_kernel_options}")
add_subdirectory(threads)

add_library(ooc-stand-in SHARED ${stand_in_sources})
set_target_properties(ooc-stand-in PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_include_directories(ooc-stand-in SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
target_link_libraries(ooc-stand-in
  PUBLIC ooc ooc_internal PRIVATE CUDA::cudart ${CUDNN_LIBRARY} ${BLAS_LIBRARY} ${CMAKE_DL_LIBS})
target_link_libraries(ooc-stand-in PRIVATE ooc-stand-in-threads)
target_link_options(ooc-stand-in INTERFACE LINKER:--no-as-needed)
add_dependencies(ooc-stand-in ooc-cuda)

# With NCCL's name, so that the backend finds it loaded. It is checked against NCCL's own header.
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NCCL_INCLUDE_DIR)
  add_library(ooc-stand-in-nccl SHARED nccl/nccl_api.cpp)
  set_target_properties(ooc-stand-in-nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2)
  target_include_directories(ooc-stand-in-nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_link_libraries(ooc-stand-in-nccl PRIVATE ooc-stand-in)
  # As a file, or CMake would move the stand-in behind NVIDIA's libraries.
  set(stand_in_nccl $<TARGET_FILE:ooc-stand-in-nccl>)
  list(APPEND stand_in_tests nccl/nccl_test.cpp)
endif()

add_executable(ooc-stand-in-run)
set_target_properties(ooc-stand-in-run PROPERTIES OUTPUT_NAME ooc-run)
target_link_libraries(ooc-stand-in-run PRIVATE ooc-stand-in ${stand_in_nccl} ooc-cli)

foreach(name ballast launches)
  add_executable(ooc-stand-in-${name})
  set_target_properties(ooc-stand-in-${name} PROPERTIES OUTPUT_NAME ooc-bench-${name})
  target_link_libraries(ooc-stand-in-${name} PRIVATE ooc-stand-in ooc-bench-${name}-objects)
endforeach()

add_executable(ooc-stand-in-tests ${stand_in_tests})
set_target_properties(ooc-stand-in-tests PROPERTIES OUTPUT_NAME ooc-tests)
target_link_libraries(ooc-stand-in-tests PRIVATE ooc-stand-in ${stand_in_nccl} ooc-test-objects
  CUDA::cudart CUDA::cublas ${CUDNN_LIBRARY})
target_compile_definitions(ooc-stand-in-tests PRIVATE OOC_EXAMPLES="${PROJECT_SOURCE_DIR}/examples"
  OOC_EXPECTS_CUDNN_FRONTEND=$<IN_LIST:OOC_HAS_CUDNN_FRONTEND,$<TARGET_PROPERTY:ooc-cuda-host,COMPILE_DEFINITIONS>>)
add_dependencies(ooc-stand-in-tests ooc-stand-in-run)
gtest_discover_tests(ooc-stand-in-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
  TEST_PREFIX "On the stand-in: " TEST_FILTER "*/cuda:StandIn*:Cuda*")
