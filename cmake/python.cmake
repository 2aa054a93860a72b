# The Python package. In the build tree it is python/ooc, and in a wheel the component "python".
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED HINTS ${nanobind_folder})

set(CMAKE_UNITY_BUILD OFF)
set(package ${PROJECT_BINARY_DIR}/python/ooc)
nanobind_add_module(ooc-python NB_SUPPRESS_WARNINGS STABLE_ABI
  python/bindings.cpp python/process_bindings.cpp python/routine_bindings.cpp python/trace_bindings.cpp)
target_compile_definitions(ooc-python PRIVATE OOC_VERSION="${PROJECT_VERSION}")
target_link_libraries(ooc-python PRIVATE ooc ooc_internal)
set_target_properties(ooc-python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(ooc-python ooc-run)

file(GLOB package_files CONFIGURE_DEPENDS python/ooc/*.py python/ooc/*.pyi python/ooc/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(file ${package_files} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/ooc-run)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

# In one folder, where each finds the others.
install(TARGETS ooc-python ${installed} DESTINATION ooc COMPONENT python EXCLUDE_FROM_ALL)
set(CMAKE_UNITY_BUILD ${OOC_UNITY})
