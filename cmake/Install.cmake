# An install tree that can be moved: bin/ulpgate finds lib/ulpgate beside its own folder.

set_target_properties(ulpgate PROPERTIES INSTALL_RPATH "$ORIGIN/../${ULPGATE_SUPPORT_DIR}")
install(TARGETS ulpgate RUNTIME_DEPENDENCY_SET needed RUNTIME DESTINATION bin)
install(TARGETS ulpgate-worker RUNTIME DESTINATION ${ULPGATE_SUPPORT_DIR})
install(FILES kernels/include/ulpgate/kernel.h kernels/include/ulpgate/hip_device_library.h
        DESTINATION include/ulpgate)
install(FILES tolerances.toml LICENSE examples/slurm/fuzz.sbatch DESTINATION share/ulpgate)

if(ULPGATE_BUNDLE)
  # The C and C++ runtimes stay the machine's own, since its GPU driver loads against them.
  install(RUNTIME_DEPENDENCY_SET needed DESTINATION ${ULPGATE_SUPPORT_DIR}
          PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
endif()
