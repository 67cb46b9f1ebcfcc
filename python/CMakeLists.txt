# The package is plain Python over two libraries with C entry points, so one build serves every interpreter.

if(ULPGATE_SANITIZE) # an interpreter cannot load a library that was built with AddressSanitizer
  return()
endif()

# What the worker and the format functions need. It links no model.
ulpgate_module(python_worker ${ULPGATE_SUPPORT_DIR} native/formats.cpp)
target_link_libraries(python_worker PRIVATE ulpgate_worker ulpgate_formats)

ulpgate_module(python_judge ${ULPGATE_SUPPORT_DIR} native/judge.cpp)
target_link_libraries(python_judge PRIVATE ulpgate_verify nlohmann_json::nlohmann_json)
set_target_properties(python_judge PROPERTIES INSTALL_RPATH "$ORIGIN")

set(python_folder ${ULPGATE_SUPPORT_DIR}/python)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${python_folder})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ulpgate ${PROJECT_BINARY_DIR}/${python_folder}/ulpgate SYMBOLIC)
configure_file(serve.py ${PROJECT_BINARY_DIR}/${python_folder}/serve.py COPYONLY)
install(FILES serve.py DESTINATION ${python_folder})
install(DIRECTORY ulpgate DESTINATION ${python_folder} PATTERN __pycache__ EXCLUDE)
