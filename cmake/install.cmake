# `cmake --install`: the library, its headers, ooc-run, and what find_package(ooc) reads.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS ooc EXPORT ooc INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ooc TYPE INCLUDE)
install(TARGETS ooc-run)
set(installed ooc ooc-run)
foreach(module ooc-cuda ooc-mpi)
  if(TARGET ${module})
    install(TARGETS ${module} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})  # Where the library looks.
    list(APPEND installed ${module})
  endif()
endforeach()
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(${installed} PROPERTIES
  INSTALL_RPATH "$ORIGIN;$ORIGIN/${to_libraries}" INSTALL_RPATH_USE_LINK_PATH ON)

# Every dependency is private to the shared library, so the exported target is all there is to find.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ooc)
install(EXPORT ooc NAMESPACE ooc:: FILE oocConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(oocConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/oocConfigVersion.cmake DESTINATION ${package_folder})
