# What find_package(ulpgate) needs. It is the install component `development`, which a wheel leaves out.

# One archive for each target, of the very objects that its plug-in is made of, so what was verified is what is linked.
foreach(target IN ITEMS sm90 gfx950)
  if(NOT TARGET ${target}_kernels)
    continue()
  endif()
  set(objects $<TARGET_OBJECTS:${target}_kernels>)
  get_target_property(libraries ${target}_kernels LINK_LIBRARIES)
  foreach(library IN LISTS libraries)
    get_target_property(type ${library} TYPE)
    if(type STREQUAL STATIC_LIBRARY)
      list(APPEND objects $<TARGET_OBJECTS:${library}>)
    endif()
  endforeach()
  add_library(ulpgate_kernels_${target} STATIC ${objects})
  set_target_properties(ulpgate_kernels_${target} PROPERTIES LINKER_LANGUAGE CXX)
  install(TARGETS ulpgate_kernels_${target} ARCHIVE DESTINATION lib COMPONENT development)
endforeach()

install(TARGETS ulpgate_formats ulpgate_reference ARCHIVE DESTINATION lib COMPONENT development)
install(DIRECTORY reference kernels DESTINATION include/ulpgate COMPONENT development
        FILES_MATCHING PATTERN *.hpp PATTERN tests EXCLUDE PATTERN include EXCLUDE)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(ulpgateConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/ulpgateConfig.cmake ${PROJECT_BINARY_DIR}/ulpgateConfigVersion.cmake
        DESTINATION lib/cmake/ulpgate COMPONENT development)
