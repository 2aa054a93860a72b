# Any build compiles the entry point, so that it cannot rot. The "fuzz" preset also links it.
add_library(ooc-fuzz-entry OBJECT fuzz.cpp)
target_link_libraries(ooc-fuzz-entry PUBLIC ooc ooc_internal HDF5::HDF5 ZLIB::ZLIB)
if(OOC_SANITIZE MATCHES fuzzer)
  add_executable(ooc-fuzz)
  target_link_libraries(ooc-fuzz PRIVATE ooc-fuzz-entry -fsanitize=fuzzer)
endif()
