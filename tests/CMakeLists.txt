find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp reference/*.cpp support/*.cpp)
add_library(ooc-test-objects OBJECT ${test_sources})
target_link_libraries(ooc-test-objects PUBLIC
  ooc ooc_internal GTest::gmock GTest::gtest_main HDF5::HDF5 JPEG::JPEG PNG::PNG)
target_compile_options(ooc-test-objects PUBLIC -O1)  # It builds sooner, and the library does the work.

add_executable(ooc-tests)
target_link_libraries(ooc-tests PRIVATE ooc-test-objects)
# Beside the programs, so that the tests find it wherever they are unpacked.
file(GLOB fixtures CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/fixtures
  fixtures/*.h5 fixtures/*.json fixtures/formats/*)
foreach(fixture ${fixtures})
  configure_file(fixtures/${fixture} ${PROJECT_BINARY_DIR}/share/${fixture} COPYONLY)
endforeach()
add_dependencies(ooc-tests ooc-run ooc-example-gan)
gtest_discover_tests(ooc-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

if(NOT OOC_SANITIZE)
  add_test(NAME Install.TheExamplesBuildAndRunAgainstIt
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/check-install.sh installed ${PROJECT_BINARY_DIR})
endif()

add_subdirectory(fuzz)
if(TARGET ooc-cuda AND OOC_STAND_IN)
  add_subdirectory(stand_in)
endif()
