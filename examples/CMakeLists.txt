# Also a project of its own, which shows both ways to use ooc from outside:
#   cmake -S examples -B out -DCMAKE_PREFIX_PATH=WHERE_OOC_IS_INSTALLED
#   cmake -S examples -B out -DOOC_GIT_URL=URL [-DOOC_GIT_TAG=COMMIT]
cmake_minimum_required(VERSION 3.22)
project(ooc-examples LANGUAGES CXX)

if(OOC_GIT_URL)
  set(OOC_GIT_TAG main CACHE STRING "The commit, branch or tag of ooc to fetch")
  include(FetchContent)
  FetchContent_Declare(ooc GIT_REPOSITORY ${OOC_GIT_URL} GIT_TAG ${OOC_GIT_TAG})
  FetchContent_MakeAvailable(ooc)
elseif(NOT TARGET ooc::ooc)
  find_package(ooc REQUIRED)
endif()

foreach(name gan segmenter train)
  add_executable(ooc-example-${name} ${name}.cpp)
  target_link_libraries(ooc-example-${name} PRIVATE ooc::ooc)
endforeach()
