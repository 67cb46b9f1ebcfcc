// An LD_AUDIT library that hands the dynamic linker the simulator whenever it looks for libamdhip64. Unlike a search
// path or a preload, this holds for an rpath, an absolute path and dlopen, and leaves other programs alone.
#include <link.h>

#include <cstdlib>
#include <cstring>

#include "sim/environment.hpp"

extern "C" {

unsigned la_version(unsigned /*version*/) { return 1; }

char* la_objsearch(const char* name, uintptr_t* /*cookie*/, unsigned /*flag*/) {
  const char* slash = std::strrchr(name, '/');
  const char* file = slash != nullptr ? slash + 1 : name;
  char* simulator = std::getenv(ulpgate::sim::kLibraryVariable);
  const bool is_hip = simulator != nullptr && std::strstr(file, "libamdhip64.so") == file;
  return is_hip ? simulator : const_cast<char*>(name);
}
}
