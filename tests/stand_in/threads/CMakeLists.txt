# Kernels compiled for the host have the names of the real ones, and of the CPU's functors. So they
# are hidden, and their tests are a program of their own.
find_package(Boost REQUIRED COMPONENTS context)

add_library(ooc-stand-in-threads OBJECT threads.cpp)
set_target_properties(ooc-stand-in-threads PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(ooc-stand-in-threads PUBLIC ooc ooc_internal Boost::context)
target_compile_options(ooc-stand-in-threads PRIVATE ${host_kernel_options})

add_executable(ooc-kernel-tests checks_test.cpp launcher_test.cpp)
target_link_libraries(ooc-kernel-tests PRIVATE ooc-stand-in-threads GTest::gmock GTest::gtest_main)
target_compile_options(ooc-kernel-tests PRIVATE ${host_kernel_options} -O1)
gtest_discover_tests(ooc-kernel-tests DISCOVERY_MODE PRE_TEST TEST_PREFIX "On the stand-in: ")
