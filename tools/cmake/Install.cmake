# The installed package. Its files name each other by relative paths, so it can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

if(SKBUILD)
  # A wheel would hold a copy for each link, so the library is one file, named by its soname.
  set_property(TARGET kiln PROPERTY VERSION)
  set(namelink NAMELINK_SKIP)
  # Where NVIDIA's wheel puts NVRTC. See tools/python for why this is not a RUNPATH.
  set_target_properties(kiln PROPERTIES INSTALL_RPATH $ORIGIN/../../nvidia/cu13/lib)
  target_link_options(kiln PRIVATE LINKER:--disable-new-dtags)
endif()
install(TARGETS kiln EXPORT kiln LIBRARY ${namelink}
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET kiln_cpu)
  install(TARGETS kiln_cpu LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
foreach(module IN LISTS modules)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${module}/include)
    install(DIRECTORY ${module}/include/kiln TYPE INCLUDE)
  endif()
endforeach()

if(TARGET kiln_cli)
  file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(kiln_cli PROPERTIES INSTALL_RPATH $ORIGIN/${lib_from_bin})
  install(TARGETS kiln_cli)
endif()

# The package has no dependencies to find, so the exported target is its whole configuration.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)
install(EXPORT kiln NAMESPACE kiln:: FILE kilnConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(package/kilnConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/kilnConfigVersion.cmake DESTINATION ${package_folder})

if(SKBUILD) # pkg-config's -lkiln needs the link.
  return()
endif()

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/kiln.pc.in package/kiln.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/kiln.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# CPack configures the whole build, which is a parent project's to do.
if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_SOURCE_GENERATOR "")
  include(CPack)
endif()
